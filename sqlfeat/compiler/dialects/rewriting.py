"""What dialects' rewrites share. A rewrite takes a node, and gives its replacement or changes it in place."""

from collections.abc import Callable, Iterator, Mapping

from sqlglot import exp

from sqlfeat.compiler import sql

# It gives None to keep the node. What it makes is not rewritten again, though its functions are spelt.
Rewrite = Callable[[exp.Expr], exp.Expr | None]
Rewrites = Mapping[type[exp.Expr], Callable[..., exp.Expr | None]]


def rewrite_all(holder: exp.Expr, rewrites: Rewrites) -> None:
    """From the leaves up."""
    for node in reversed([node for node in holder.walk() if type(node) in rewrites]):
        replace_with(node, rewrites[type(node)])


def replace_with(node: exp.Expr, rewrite: Rewrite) -> None:
    """Unlike `replace`, it lets the replacement hold the node. A column that is selected keeps its name."""
    parent, key, index = node.parent, node.arg_key, node.index
    if parent and key and (new := rewrite(node)) is not None:
        is_selected = isinstance(node, exp.Column) and isinstance(parent, exp.Select) and key == "expressions"
        parent.set(key, exp.Alias(this=new, alias=node.this.copy()) if is_selected else new, index)


def own_nodes(select: exp.Select, *clauses: str) -> Iterator[exp.Expr]:
    """The nodes of some clauses, without those of their subqueries."""
    for clause in clauses:
        parts = select.args.get(clause) or []
        for part in parts if isinstance(parts, list) else [parts]:
            yield from part.walk(prune=lambda node: isinstance(node, exp.Select))


def sources_of(select: exp.Select) -> list[exp.Expr]:
    return [clause.this for clause in (select.args.get("from_"), *(select.args.get("joins") or ())) if clause]


def is_native(node: exp.Expr | None, *functions: sql.Native) -> bool:
    return isinstance(node, exp.Anonymous) and sql.native_name(node) in functions


def without_filter(node: exp.Filter) -> exp.Expr:
    """`SUM(x) FILTER (WHERE p)` as `SUM(CASE WHEN p THEN x END)`."""
    call: exp.Expr = node.this
    holder = call.expression.expressions[0] if isinstance(call, exp.WithinGroup) else call
    test = node.expression.this
    if isinstance(holder.this, exp.Distinct):
        holder.this.set("expressions", [sql.when([test.copy()], each) for each in holder.this.expressions])
    else:
        is_any_row = holder.this is None or isinstance(holder.this, exp.Star)
        holder.set("this", sql.when([test], sql.literal(1) if is_any_row else holder.this))
    return call


def later_by_steps(node: exp.Add) -> None:
    """`t + (n * INTERVAL 3 DAY)` as `t + INTERVAL (n * 3) DAY`, where an interval cannot be multiplied."""
    for product in node.expression.iter_expressions() if isinstance(node.expression, exp.Anonymous) else ():
        if isinstance(product, exp.Mul) and isinstance(step := product.expression, exp.Interval):
            count = sql.parenthesised(sql.times(product.this, step.this))
            node.set("expression", exp.Interval(this=count, unit=step.unit))


def whole_interval(node: exp.Interval) -> None:
    """A count that is a number, and of microseconds where it would have a fraction."""
    count, unit = node.this, node.text("unit").upper().removesuffix("S")
    if not (isinstance(count, exp.Literal) and unit):
        return
    amount = float(count.name)
    if not amount.is_integer():
        seconds = {"SECOND": 1, "MINUTE": 60, "HOUR": 3_600, "DAY": 86_400}[unit]
        amount, unit = round(amount * seconds * 1e6), "MICROSECOND"
    node.set("this", sql.literal(int(amount)))
    node.set("unit", exp.Var(this=unit))
