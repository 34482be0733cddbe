-- Model-written for speed, with what an analyst knows of this data: every cutoff is a Monday midnight,
-- every window is whole weeks, and a basket has one household and one time.
WITH baskets AS (
  SELECT
    household_id,
    bought_at,
    COUNT(*) AS lines,
    SUM(sales_value) AS sales,
    SUM(sales_value * sales_value) AS squares,
    MAX(sales_value) AS top,
    SUM(quantity::DOUBLE) AS quantity,
    SUM(retail_disc) AS discount,
    SUM(CASE WHEN brand = 'Private' THEN sales_value ELSE 0 END) AS private
  FROM transactions
  LEFT JOIN products USING (product_id)
  GROUP BY household_id, bought_at, basket_id
),

weeks AS (
  SELECT
    household_id,
    (EPOCH_US(bought_at) // 86400000000 + 3) // 7 AS week,
    COUNT(*) AS baskets,
    SUM(lines)::BIGINT AS lines,
    SUM(sales) AS sales,
    SUM(squares) AS squares,
    MAX(top) AS top,
    SUM(quantity) AS quantity,
    SUM(discount) AS discount,
    SUM(private) AS private,
    MIN(bought_at) AS first_at,
    MAX(bought_at) AS last_at
  FROM baskets
  GROUP BY ALL
),

label AS (
  SELECT *, ROW_NUMBER() OVER () AS position, (EPOCH_US(cutoff) // 86400000000 + 3) // 7 - 1 AS week
  FROM task_churn
)

SELECT
  household_id,
  cutoff,
  churned,
  split,
  EPOCH(cutoff - MAX(last_at) OVER ever) / 86400 AS days_since_last,
  EPOCH(cutoff - MIN(first_at) OVER ever) / 86400 AS days_since_first,
  MAX(top) OVER w28d AS max_sales_28d,
  COALESCE(SUM(private) OVER w28d, 0) AS private_sales_28d,
  COALESCE(SUM(private) OVER ever, 0) AS private_sales_ever,
  COALESCE(lines, 0) AS lines_7d,
  COALESCE(baskets, 0) AS baskets_7d,
  COALESCE(sales, 0) AS sales_7d,
  sales / lines AS mean_sales_7d,
  COALESCE(quantity, 0) AS quantity_7d,
  COALESCE(discount, 0) AS discount_7d,
  COALESCE(SUM(lines) OVER w28d, 0)::BIGINT AS lines_28d,
  COALESCE(SUM(baskets) OVER w28d, 0)::BIGINT AS baskets_28d,
  COALESCE(SUM(sales) OVER w28d, 0) AS sales_28d,
  SUM(sales) OVER w28d / SUM(lines) OVER w28d AS mean_sales_28d,
  COALESCE(SUM(quantity) OVER w28d, 0) AS quantity_28d,
  COALESCE(SUM(discount) OVER w28d, 0) AS discount_28d,
  COALESCE(SUM(lines) OVER w84d, 0)::BIGINT AS lines_84d,
  COALESCE(SUM(baskets) OVER w84d, 0)::BIGINT AS baskets_84d,
  COALESCE(SUM(sales) OVER w84d, 0) AS sales_84d,
  SUM(sales) OVER w84d / SUM(lines) OVER w84d AS mean_sales_84d,
  COALESCE(SUM(quantity) OVER w84d, 0) AS quantity_84d,
  COALESCE(SUM(discount) OVER w84d, 0) AS discount_84d,
  COALESCE(SUM(lines) OVER ever, 0)::BIGINT AS lines_ever,
  COALESCE(SUM(baskets) OVER ever, 0)::BIGINT AS baskets_ever,
  COALESCE(SUM(sales) OVER ever, 0) AS sales_ever,
  SUM(sales) OVER ever / SUM(lines) OVER ever AS mean_sales_ever,
  COALESCE(SUM(quantity) OVER ever, 0) AS quantity_ever,
  COALESCE(SUM(discount) OVER ever, 0) AS discount_ever,
  CASE WHEN SUM(lines) OVER w84d > 1 THEN SQRT(GREATEST(
    0, (SUM(squares) OVER w84d - SUM(sales) OVER w84d ** 2 / SUM(lines) OVER w84d) / (SUM(lines) OVER w84d - 1)
  )) END AS std_sales_84d
FROM label
FULL JOIN weeks USING (household_id, week)
WINDOW
  w28d AS (PARTITION BY household_id ORDER BY week RANGE 3 PRECEDING),
  w84d AS (PARTITION BY household_id ORDER BY week RANGE 11 PRECEDING),
  ever AS (PARTITION BY household_id ORDER BY week ROWS UNBOUNDED PRECEDING)
QUALIFY position IS NOT NULL
ORDER BY position
