-- Each line is run through the server and on PostgreSQL, and must give the same values under the same names.
-- A line that does not begin with SELECT, WITH or VALUES is computed for each row of the table `sample`.

-- Names
id, ID, Sample.Id, id AS Big, id "Big", id Small, 1, 'a', true, NULL, -id, id + 1, (id), id IS NULL, id IN (1, 2)
id::text, 1::int, '1'::bigint, 1::float, 1::real, 'a'::varchar, '{1}'::int[], DATE '2020-01-01', INTERVAL '1' day, 1::numeric
upper(s), upper(s)::text, coalesce(n, 0), nullif(n, 7), greatest(n, 1), trim(s), CASE WHEN b THEN 1 END, CASE WHEN b THEN 1 ELSE n END
(SELECT max(id) FROM sample), EXISTS (SELECT 1), ARRAY[id], ARRAY(SELECT 1), tags[1], s LIKE 'a', s ~ 'a', row_number() OVER (ORDER BY id)
SELECT count(*), count(n), min(n), current_date = now()::date FROM sample
SELECT count, sum FROM (SELECT count(*), sum(n) FROM sample) AS totals
SELECT b, count(*) FROM sample GROUP BY b ORDER BY count DESC, b
SELECT * FROM (SELECT ID, N AS Amount FROM SAMPLE) AS t ORDER BY 1
SELECT n::text FROM sample ORDER BY n + 0
SELECT id, y FROM sample, LATERAL (SELECT n::bigint) AS t(y) ORDER BY 1
SELECT column2 FROM (VALUES (1, 'a')) AS v
VALUES (1, 2 / 4)
SELECT localtimestamp > '2020-01-01', current_timestamp IS NULL, now() + '1 day' < now(), 'today'::date - 'yesterday'::date

-- Literals
E'a\n\x41\101\u00e9\'\\', U&'d\0061t\+01F600', $$it's$$, $a$ $$ $a$, N'x' AS n, 'a\b' /* one /* two */ -> */, 1e3, 1.5e-2 * 3, 1e3 / 3

-- Arithmetic
n / 2, n / -2, 7 / n, n % 3, big / 7, n / 2.0, n / 3.0, price / 3, price / 100, price / n, n / price, x / 2, n / x, x / n
5.0 / 2 = 2.5, (5.0 / 2)::int, round(5.0 / 2), floor(0.3 / 0.1), round(2.01 / 2, 2), n::numeric / 3, n::float / 3, n / '2', price / '0.7'
(price / 3) * (price / 7), (price / 3) / (price / 7), 100.0 * n / 3, big / 100.0, price + '0.005', 2 ^ n, mod(n, 4), div(price, 2)
SELECT sum(n) / count(*), sum(big) / count(*), sum(price) / count(*), sum(x) / 3, sum(length(s)) / count(*) FROM sample
SELECT avg(n), avg(price), avg(x), round(avg(price), 2), avg(DISTINCT n), avg(n) FILTER (WHERE false), every(n > 0) FROM sample
SELECT b, (sum(n) + b::int) / 2, sum(n) / sum(sum(n)) OVER () FROM sample GROUP BY b HAVING sum(n) / 2 <> 100 ORDER BY 1
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY price), percentile_disc(0.5) WITHIN GROUP (ORDER BY n DESC) FROM sample
avg(n) OVER (ORDER BY id), sum(n) OVER (ORDER BY id) / 2, ntile(2) OVER (ORDER BY id) / 2
SELECT id, (SELECT max(o.n / sample.id) FROM sample AS o) FROM sample ORDER BY 1
SELECT a.id, b.id FROM sample a JOIN sample b ON a.id / 2 = b.id JOIN sample c ON c.id = b.id / 1 ORDER BY 1
WITH RECURSIVE halves(n) AS (SELECT 100 UNION ALL SELECT n / 2 FROM halves WHERE n > 0) SELECT n FROM halves
WITH t AS (SELECT price AS p, n FROM sample) SELECT p / 4, n / 4 FROM t UNION ALL SELECT 1 / 2, 1 / 2 ORDER BY 1 DESC, 2
round(x), round(price), round(price, 1), round(n) / 2, round(n, 1) / 2, trunc(price, 1), floor(x), ceil(price), sign(price) / 2, abs(n) / 2
sqrt(abs(x)), ln(abs(x)), log(100), log(2, 8), power(2, 3) / 3, width_bucket(price, 0, 20, 4), round(random() / 3), length(random()::text) > 0
n::smallint * 10000, x::real / 3, x::real * 0.1, (x / 10)::real = 0.1, price = '10.504', price IN ('10.5', '1')
(x / 25)::real = 0.1::numeric(5, 2), (x / 25)::real BETWEEN 0 AND 0.1, (x / 25)::real = '0.1'

n / nullif(id, 2.0), nullif(n, 2.0) / 2, nullif(price, '10.504'), lag(n, 1, 0.5) OVER (ORDER BY id), (x / 25)::real IN (0.1, 0.04)
greatest(price, '1.005'), CASE WHEN b THEN price ELSE '1.005' END, ARRAY[price, '1.005'], (x / 25)::real::numeric
SELECT price, d, s FROM sample UNION SELECT '1.005', '2020-01-01', '1' ORDER BY 1
SELECT * FROM (VALUES (1.5), ('1.005')) AS v
SELECT corr(1, x), regr_slope(x, 1), regr_intercept(x, 1), corr(n, x), string_agg(s, NULL ORDER BY id) FROM sample
SELECT array_agg(DISTINCT n), string_agg(DISTINCT d::text, ','), jsonb_agg(DISTINCT t), sum(span), sum(z - t) FROM sample

-- Rows
(id, n) > (4, 1), (n, id) <= (7, 0), (id, n, big) >= (1, 7, 5), (n, id) <> (7, 4), (n, id) BETWEEN (2, 1) AND (7, 0)
(n, id) NOT IN ((7, 1), (1, 4)), (n, s) IS NULL, (id, n) IS NOT NULL, (n, s) IS DISTINCT FROM (NULL, NULL), (price, id) = ('10.504', 1)

-- Casts
x::int, price::int, 2.5::int, 3.5::float::int, x::numeric, price::numeric, '1.23456789'::numeric, 1.23456::numeric, price::numeric(5), x::numeric(9, 1)
0.1::float, 0.1::float8, 0.1::float(53), 0.1::real, 0.1::float(10), 0.1::double precision, (0.1::float + 0.2)::numeric, 2.675::float::numeric(9, 2)
n::int2, n::int4, n::int8, n::pg_catalog.int8, id::oid, s::varchar(2), s::name, 'xy'::char, 'xy'::"char", 'on'::bool, ' F '::boolean, b::int
x::text, price::text, b::text, d::text, t::text, z::text, span::text, tags::text, 0.5::numeric(2, 2)::text, ARRAY[1.5::float, NULL]::text, ARRAY[true]::text
x::text::float::text::float::text::float::text::float::text::float::text::float::text::float::text::float::text
1e15::float::text, 1e14::float::text, 1e-5::float::text, 'inf'::float::text, 'nan'::float::text, 1e6::real::text, 100::real::text
t::date, z::date, d::timestamptz, z::timestamp, t::timestamp(0), t::timestamp(2), z::timestamp(3) with time zone, t::time
'\x00ff'::bytea, 'é'::bytea, '\x00ff'::bytea::text, encode('abc'::bytea, 'hex'), encode('abc'::bytea, 'base64'), decode('YWJj', 'base64')
'{1, 2 ,NULL}'::int[], '{"a b","c\"d", e f ,"NULL",""}'::text[], '{}'::int[], ARRAY[1, 2]::text[]
'int4'::regtype::oid, 23::regtype::text, 'character varying[]'::regtype::text, to_regtype('nothing') IS NULL, 'pg_class'::regclass::oid
format_type(1700, 589830), format_type(1007, NULL), format_type(1043, 14), pg_typeof(price)::text, pg_typeof(n / 2)::text, pg_size_pretty(big)

-- The order of NULLs
SELECT n FROM sample ORDER BY n DESC
SELECT n FROM sample ORDER BY n LIMIT 4
SELECT n FROM sample ORDER BY n DESC NULLS LAST
SELECT array_agg(n ORDER BY n DESC), ARRAY(SELECT n FROM sample ORDER BY n DESC) FROM sample
SELECT DISTINCT ON (b) b, n FROM sample ORDER BY b, n DESC
rank() OVER (ORDER BY n DESC), first_value(id) OVER (ORDER BY d DESC)

-- Text
s LIKE 'a\_%', s LIKE 'a_%', s NOT LIKE '%\%', s ILIKE 'A\_B%', s NOT ILIKE '%\\%', s LIKE 'a#_%' ESCAPE '#', s LIKE left(s, 4), s ~~ 'a\_%'
s ~ 'b', s ~ '^A', s ~* '^A', s !~ 'b', s !~* 'B', s ~ 'e.t', s ~ '^\w+$', s ~ '\yone\y', s ~ '^[[:alpha:]]+$', s OPERATOR(pg_catalog.~) 'b' COLLATE pg_catalog.default
s SIMILAR TO 'a%', s SIMILAR TO '(a|o)_%', s NOT SIMILAR TO 'a.b%', regexp_like(s, 'A', 'i'), id OPERATOR(pg_catalog.=) 1
substring(s FROM 2 FOR 2), substring(s, 0, 3), substring(s, -1, 3), substr(s, -2), substr(s, n, 2), substring(s FROM '[a-z]+'), substring(s FROM '_(.)')
regexp_replace(s, '[a-z]', '<\&>'), regexp_replace(s, '(.)(.)', '\2\1', 'g'), regexp_match(s, '(a)(x)?'), regexp_match(s, 'n.'), regexp_split_to_array(s, '_')
regexp_split_to_array(s, '\s*'), regexp_split_to_array(s, ''), regexp_split_to_array(s, '[a_]?'), regexp_split_to_array(s, '^.|$'), regexp_split_to_array('', 'x*'), regexp_split_to_array(',a,,', ',')
SELECT regexp_split_to_table(s, 'O*', 'i') FROM sample
regexp_count(s, '\w'), regexp_count(s, 'b*') / 2, regexp_count(s, 'O', 1, 'i'), reverse(s), reverse(s || U&'e\0301a'), reverse('')
SELECT regexp_matches(s, '(a)_(.)') FROM sample
s || n, s || x, s || b, 'a' || NULL, concat(s, b, x, NULL), concat_ws('-', n, s), format('%s %I %L %% %1$s', x, coalesce(s, 'order'), s)
btrim(s, 'a%'), initcap(replace(s, '_', '-')), lpad(s, 9), length(s) / 2, octet_length(s), strpos(s, 'b'), position('b' IN s), left(s, -1), split_part(s, '_', 2), to_hex(255)
trim(E'\u00a0a '), rtrim(s), substr(s, '2'), split_part(s, '', 1), split_part(s, '', 2), to_hex(n), sha256('a'::bytea)
quote_ident(s), quote_ident('select'), quote_ident('plain'), quote_literal(s), quote_nullable(s), parse_ident('Shop."a.B"')

-- Arrays
n = ANY('{7,-7}'), n <> ALL('{7}'), n = ANY(ARRAY[7, NULL]), price = ANY('{10.5,10.504}'), 'a' = ANY(tags), s = ANY('{Éva}'), tags = '{}'
tags[0], tags[-1], tags[n], tags @> '{a}', tags && ARRAY['a'], tags || '{z}', tags || 'z'::text, cardinality(tags), array_remove(tags, 'a')
array_length(tags, 1), array_lower(tags, 1), array_upper(tags, 1), array_to_string(tags, ','), array_to_string(tags, ',', '*'), string_to_array(s, '_')
array_to_string(ARRAY[b, NULL], ','), array_to_string(ARRAY[b, true], ',', '*'), array_to_string(ARRAY[x], ','), array_to_string(tags, NULL), array_to_string(ARRAY[[1, 2], [3, n]], ','), array_to_string('{}'::int[], ',', '*')
tags || NULL, array_cat(tags, tags), tags @> tags, tags <@ '{a,b c}', cardinality(ARRAY[[1, 2], [3, 4]])
tags[-1:2], tags[2:], tags[:n]
SELECT * FROM unnest(ARRAY[1, 2], ARRAY['a']) AS t(a, b)
SELECT generate_series(1, 3) / 2
SELECT g / 2, g.g FROM generate_series(1, 3) AS g
SELECT * FROM generate_series(DATE '2024-01-31', DATE '2024-02-02', '1 day'::interval) AS days(day)
SELECT * FROM unnest(ARRAY['a', 'b']) WITH ORDINALITY AS u(item, place)
SELECT id, tag FROM sample, unnest(tags) AS tag ORDER BY 1, 2
SELECT s[i] FROM string_to_array('a,b', ',') AS s, generate_series(array_lower(s, 1), array_upper(s, 1)) AS i ORDER BY 1
SELECT generate_subscripts(ARRAY[5, 6], 1), (information_schema._pg_expandarray(ARRAY[5, 6])).x

-- JSON
doc ->> 'a', doc -> 'o' ->> 'k' = 'v', doc -> 'a' IS NULL, doc ->> '$x', doc #>> '{o,k}', doc #> '{l,1}', doc -> 'l' -> 0, jsonb_typeof(doc -> 'a')
doc #>> ARRAY['o', 'k']::text[], jsonb_array_length(doc -> 'l'), jsonb_extract_path_text(doc, 'o', 'k'), json_build_object('n', n, 's', s), to_json(tags)
to_json(t), to_json(z), json_build_object('t', t, 'd', d)
SELECT e.* FROM sample, jsonb_each_text(doc) AS e WHERE key = 'a' ORDER BY id
SELECT json_agg(n ORDER BY id) FROM sample
SELECT json_object_agg(id, t ORDER BY id), jsonb_object_agg(s, doc) FILTER (WHERE b), json_object_agg(s, n) FILTER (WHERE false), json_object_agg(id, s) ->> '3' FROM sample
SELECT value FROM jsonb_array_elements_text('["a", 1]'::jsonb)

-- Dates and times
extract(year FROM d), extract(month FROM t) / 5, extract(dow FROM d), extract(isodow FROM z), extract(doy FROM d), extract(week FROM d), extract(century FROM d)
extract(second FROM t), extract(milliseconds FROM t), extract(microseconds FROM t), extract(epoch FROM t), extract(epoch FROM z), extract(epoch FROM d), extract(hour FROM z)
date_part('month', t) / 5, date_part('second', t), date_part('epoch', z), extract(epoch FROM span), extract(day FROM span), extract(timezone FROM z), extract(quarter FROM d)
date_trunc('month', d), date_trunc('week', t), date_trunc('DAY', z), date_trunc('quarter', z), date_trunc('century', t), date_trunc('decade', t), date_trunc('day', z, 'Asia/Tokyo')
z AT TIME ZONE 'UTC', t AT TIME ZONE 'Asia/Tokyo', d AT TIME ZONE 'UTC', z AT TIME ZONE '+02', t AT TIME ZONE 'UTC-3', z AT TIME ZONE INTERVAL '-1 hour'
(d - DATE '2000-01-01') / 7, d - '2000-01-01', d + 1, t + '1 day', z + INTERVAL '1 month', t - '2000-01-01', span / 2, span * 2, age(t, '2000-02-03'::timestamp)
z - TIMESTAMPTZ '2020-07-01', z - d, t - z, z::time, t::time - TIME '01:00', d + INTERVAL '1 month - 1 day', TIMESTAMPTZ '2024-01-01 10:00:00.000 +02:00'
z AT TIME ZONE 'PST', t AT TIME ZONE 'bst', z AT TIME ZONE 'CET', z AT TIME ZONE 'EDT', date_trunc('day', z, 'PST')
justify_hours(span * 30)::text, justify_days(span + '-45 days')::text, justify_interval(span - INTERVAL '1000 hours')::text, justify_hours(span)::text, justify_interval('1 mon -1 hour')::text
date_bin('15 minutes'::interval, t, TIMESTAMP '2001-01-01 00:01'), make_interval(days => 2, mins => n), make_date(2020, 1, id), to_timestamp(big)
to_char(t, 'YYYY-MM-DD HH24:MI:SS.MS US'), to_char(z, 'YYYY-MM-DD"T"HH24:MI:SSOF'), to_char(d, 'Mon YY, Dy DDD'), to_char(t, 'HH12:MI am PM 100%')
to_char(d, 'Month|MONTH|FMMonth|mon|Day|FMDay|DY'), to_char(d, 'FMDD/FMMM/yyyy'), to_char(d, 'IYYY-IW-ID "Q"Q D W WW CC J'), to_char(t, 'SSSS'), to_char(t, '')
to_char(price, '999.99'), to_char(price, 'FM999.99'), to_char(price, 'FM990.00'), to_char(big, '9,999,999,999'), to_char(big, 'FM9G999G999G999'), to_char(n, '000')
to_char(n, 'FM00'), to_char(price, '9'), to_char(x, '99D9'), to_char(0, '9.99'), to_char(0, 'FM9.99'), to_char(0, '999'), to_char(price, 'FM$990.0%'), to_char(price, '$999')
to_char(x, '9'), to_char(x / 20, '0.99'), to_char(x::real, 'FM9'), to_char(2.675::float, '9.99'), to_char(x / 10, '9'), to_char(x / 100, 'FM9.9'), to_char(2.5, '9')
to_date('2024-02-29', 'YYYY-MM-DD'), to_date('05 Dec 2000', 'DD Mon YYYY'), to_date('202403', 'YYYYMM'), to_date(d::text, 'YYYY-MM-DD')
to_timestamp('2024-07-01 12:30:01.250000', 'YYYY-MM-DD HH24:MI:SS.US'), to_timestamp('2024-07-01 01:30:01.3', 'YYYY-MM-DD HH24:MI:SS.MS'), to_timestamp('1/2/2024 3:04 PM', 'MM/DD/YYYY HH12:MI AM')
SELECT date_trunc('month', d), sum(n), extract(year FROM d)::int FROM sample GROUP BY 1, extract(year FROM d) HAVING extract(year FROM d) > 1 ORDER BY 1
SELECT id FROM sample WHERE extract(year FROM d) = 2024 AND date_trunc('month', d) >= '2024-02-01' AND length(s) BETWEEN 1 AND 9
