-- The ways to read the text of a CSV cell. Each `as_` macro gives NULL for text that is not of its kind.

-- TRIM is slow, and few cells need it.
CREATE MACRO trimmed(cell) AS CASE
  WHEN ASCII(cell) BETWEEN 33 AND 126 AND NOT (
    SUFFIX(cell, ' ') OR SUFFIX(cell, CHR(9)) OR SUFFIX(cell, CHR(13)) OR SUFFIX(cell, CHR(160))
  ) THEN cell
  ELSE NULLIF(TRIM(cell, ' ' || CHR(9) || CHR(13) || CHR(160)), '')
END;

-- Exporters' words for a missing value. The second list may be real values in a column of text.
CREATE MACRO is_null_word(cell) AS cell IN ('NULL', 'null', '\N', '#N/A', 'N/A', 'NaN', 'nan', '<NA>', 'NaT');
CREATE MACRO is_placeholder(cell) AS (
  LOWER(cell) IN ('na', 'n/a', 'n.a.', 'null', '(null)', 'none', '-', '--', '–', '—', '?', '.', '#div/0!', '#value!')
  OR STARTS_WITH(cell, '0000-00-00')
);

CREATE MACRO as_boolean(cell) AS CASE LOWER(cell) WHEN 'true' THEN TRUE WHEN 'false' THEN FALSE END;

-- 007, and a number too long for an integer, are identifiers whose digits all matter.
CREATE MACRO is_digit_string(cell) AS
  REGEXP_FULL_MATCH(cell, '0\d+') OR (REGEXP_FULL_MATCH(cell, '\d{19,}') AND TRY_CAST(cell AS BIGINT) IS NULL);

CREATE MACRO as_integer(cell) AS
  CASE WHEN REGEXP_FULL_MATCH(cell, '[+-]?(0|[1-9]\d*)') THEN TRY_CAST(cell AS BIGINT) END;

CREATE MACRO is_whole(number) AS number = FLOOR(number) AND ABS(number) < 1e15;

-- With no currency or percent sign, and the minus in front: ($1,200.50) as -1,200.50.
CREATE MACRO bare_number(cell) AS REGEXP_REPLACE(
  REGEXP_REPLACE(REPLACE(cell, '−', '-'), '[\s\x{a0}]*(\p{Sc}|%$)[\s\x{a0}]*', ''),
  '^\((.*)\)$|^(.*)-$', '-\1\2'
);

CREATE MACRO written_number(cell, pattern, grouping_marks) AS
  CASE WHEN REGEXP_MATCHES(cell, '^[^\pL]*([eE][+-]?\d+)?$') AND REGEXP_FULL_MATCH(bare_number(cell), pattern)
  THEN TRY_CAST(
    REPLACE(REGEXP_REPLACE(bare_number(cell), grouping_marks, '', 'g'), ',', '.')
    || CASE WHEN ENDS_WITH(cell, '%') THEN 'e-2' ELSE '' END
    AS DOUBLE
  ) END;

CREATE MACRO as_decimal_point(cell) AS CASE
  WHEN REGEXP_FULL_MATCH(cell, '-?\d+(\.\d+)?|[+-]?(?i:inf|infinity)') THEN TRY_CAST(cell AS DOUBLE)
  ELSE written_number(
    cell, '[+-]?(\d*|[1-9]\d{0,2}([, ''’\x{a0}\x{202f}]\d{3})+)(\.\d*)?([eE][+-]?\d+)?', '[, ''’\x{a0}\x{202f}]'
  )
END;

CREATE MACRO as_decimal_comma(cell) AS CASE
  WHEN REGEXP_FULL_MATCH(cell, '-?\d+(,\d+)?') THEN TRY_CAST(REPLACE(cell, ',', '.') AS DOUBLE)
  ELSE written_number(
    cell, '[+-]?(\d*|[1-9]\d{0,2}([. ''’\x{a0}\x{202f}]\d{3})+)(,\d*)?([eE][+-]?\d+)?', '[. ''’\x{a0}\x{202f}]'
  )
END;

-- Also true of dates that no reading accepts: 31/02/2024, 3 März 2024.
-- The class of all letters would take most of a small file's time to compile.
CREATE MACRO looks_like_time(cell) AS REGEXP_FULL_MATCH(
  cell,
  '([A-Za-zÀ-ӿ]+,? )?(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d'
  || '|\d\d?[a-z]{0,2}\.?[- /][A-Za-zÀ-ӿ]{3,9}\.?,?[- /]\d\d(\d\d)?'
  || '|[A-Za-zÀ-ӿ]{3,9}\.? \d\d?[a-z]{0,2},? \d{4})([T ,]+\d\d?[:.]\d\d.*)?'
);

CREATE MACRO clock_of(cell) AS UPPER(REGEXP_EXTRACT(cell, '[T ,]+(\d\d?:\d\d.*)$', 1));

-- A year of two digits is tried first, or 24 would be read as the year 24.
CREATE MACRO day_of(cell, local_formats) AS TRY_STRPTIME(
  REGEXP_REPLACE(REGEXP_REPLACE(cell, '[T ,]+\d\d?:\d\d.*$|^[A-Za-z]+day,? ', '', 'g'), '(\d)(st|nd|rd|th)', '\1'),
  local_formats || [
    '%d.%m.%y', '%d.%m.%Y', '%d-%b-%y', '%d-%b-%Y', '%d %b %y', '%d %b %Y', '%d %B %Y', '%d/%b/%Y',
    '%b %d, %Y', '%B %d, %Y', '%b %d %Y', '%B %d %Y', '%a, %d %b %Y'
  ]
);

-- As a naive timestamp in UTC, which is the connection's zone.
CREATE MACRO on_day(day, clock) AS CASE
  WHEN clock = '' THEN day
  WHEN REGEXP_MATCHES(clock, '[AP]M$') THEN
    CAST(day AS DATE) + CAST(TRY_STRPTIME(REGEXP_REPLACE(clock, '\s*(.M)$', ' \1'), ['%I:%M %p', '%I:%M:%S %p']) AS TIME)
  WHEN REGEXP_FULL_MATCH(clock, '[\d:.]+ ?(Z|UTC|GMT|[+-][\d:]+)?') THEN CAST(TRY_CAST(
    STRFTIME(day, '%Y-%m-%d ')
    || REGEXP_REPLACE(REGEXP_REPLACE(REPLACE(clock, ' ', ''), 'UTC|GMT', 'Z'), '^(\d+:\d+)($|[Z+-])', '\1:00\2')
    AS TIMESTAMPTZ
  ) AS TIMESTAMP)
END;

CREATE MACRO as_iso_time(cell) AS CASE
  WHEN REGEXP_FULL_MATCH(cell, '\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?)?') THEN TRY_CAST(cell AS TIMESTAMP)
END;

CREATE MACRO written_time(cell, local_formats) AS COALESCE(as_iso_time(cell), CASE
  WHEN REGEXP_MATCHES(cell, '^\d{4}[-/.]\d\d?[-/.]\d') THEN on_day(
    TRY_STRPTIME(REGEXP_REPLACE(cell, '[T ,]+\d\d?:\d\d.*$', ''), ['%Y-%m-%d', '%Y/%m/%d', '%Y.%m.%d']), clock_of(cell)
  )
  WHEN looks_like_time(cell) OR REGEXP_MATCHES(cell, '^\d\d\.\d\d\.\d\d\b')
  THEN on_day(day_of(cell, local_formats), clock_of(cell))
END);

CREATE MACRO as_day_first(cell) AS written_time(cell, ['%d/%m/%y', '%d/%m/%Y', '%d-%m-%Y']);
CREATE MACRO as_month_first(cell) AS written_time(cell, ['%m/%d/%y', '%m/%d/%Y', '%m-%d-%Y']);
