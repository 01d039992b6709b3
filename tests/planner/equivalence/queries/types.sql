-- Literals of another type than the column
SELECT pid FROM p WHERE digits = 1
SELECT pid FROM p WHERE digits IN (1, 3)
SELECT pid FROM p WHERE digits <> 1.0
SELECT pid FROM p WHERE flag = 2
SELECT pid FROM p WHERE flag IN (0, 2)
SELECT pid FROM p WHERE flag = 't'
SELECT pid FROM p WHERE parent = true
SELECT pid FROM p WHERE parent
SELECT pid FROM p WHERE NOT flag OR flag IS NULL
SELECT id FROM a WHERE k = CAST(1.4 AS FLOAT)
SELECT id FROM a WHERE k < CAST(1.4 AS FLOAT)
SELECT id FROM a WHERE m = CAST(10.01 AS FLOAT)
SELECT id FROM a WHERE f = CAST(0.5 AS FLOAT)
SELECT id FROM a WHERE k = '1.5'
SELECT id FROM a WHERE k > '1.5'
SELECT id FROM a WHERE k = CAST('1' AS VARCHAR)
SELECT id FROM a WHERE k IN ('1.5', 3)
SELECT id FROM a WHERE k IN ('1.5', 3.5)
SELECT id FROM a WHERE k IN (1e0, 2.5, NULL)
SELECT id FROM a WHERE m = '1.499'
SELECT id FROM a WHERE m BETWEEN '1.001' AND 2.0001
SELECT id FROM a WHERE k BETWEEN 0.5 AND 2e0
SELECT id FROM a WHERE k < 170141183460469231731687303715884105727 AND j > -9223372036854775808
SELECT id FROM a WHERE k < 1e400 OR f = 'nan' OR f < '-inf'
SELECT id FROM a WHERE k > 0.000000000000000000000000000000000000001
SELECT id FROM a WHERE k = 1_0 OR m = 001.50 OR m = .5 OR m = 2.
SELECT id FROM a WHERE d = '2020-1-1' OR d = '2020-01-02 12:00:00'
SELECT id FROM a WHERE d >= TIMESTAMP '2020-01-01 00:00:01'
SELECT id FROM a WHERE d = TIMESTAMP_NS '2020-01-01 12:00:00'
SELECT id FROM a WHERE d < TIMESTAMP_S '2020-01-01 12:00:00'
SELECT id FROM a WHERE d IN (TIMESTAMP '2020-01-01 12:00:00', DATE '2020-01-02')
SELECT id FROM a WHERE d < 'infinity' AND d > DATE '0044-03-15 (BC)'
SELECT id FROM a WHERE d < DATE '2020-01-01' + INTERVAL 36 HOUR
SELECT id, pid FROM a, p WHERE '2020-01-01 12:00:00' BETWEEN ts AND d
SELECT id FROM a WHERE '2020-01-01 12:00:00' BETWEEN TIMESTAMP '2020-01-01 01:00:00' AND d
SELECT pid FROM p WHERE CAST(ts AS DATE) = '2020-01-01' OR ts::DATE > DATE '2020-03-28'
SELECT pid FROM p WHERE ts = DATE '2020-01-01' OR ts > TIMESTAMPTZ '2020-03-29 01:00:00+00'
SELECT pid FROM p WHERE ts < TIMESTAMP_NS '2020-01-01 00:00:00.000000001'
SELECT id FROM n WHERE tz >= DATE '2020-01-02' OR tz = '2020-01-01 01:00:00'
SELECT id, CAST(tz AS DATE), tz::VARCHAR, year(tz) FROM n WHERE CAST(tz AS DATE) = '2020-01-02'
SELECT id FROM n WHERE r = 0.1 OR r IN (1, 2.5)
SELECT id FROM a WHERE s = CAST('a' AS ENUM('a', 'b')) 
SELECT id FROM a WHERE s = CAST('a' AS BLOB) AND s <> 'é'
SELECT id FROM a WHERE s = NULL OR NULL OR k IS NOT DISTINCT FROM NULL
-- Operators
SELECT id FROM a WHERE k / 2 = 0.5 OR k // 2 = 2 OR k % 2 = -1 OR -k = 3
SELECT id FROM a WHERE k / 0 > 1 OR k % 0 IS NULL
SELECT id FROM a WHERE m * m > 2.24 AND m - k < 5 AND m % 2 < 1.6
SELECT id FROM a WHERE coalesce(m, 1.555) > 1.55 AND if(k > 1, s, 'x') <> 'a'
SELECT id FROM a WHERE CASE k WHEN 1 THEN true WHEN 2 THEN NULL ELSE s LIKE 'a_' END
SELECT id FROM a WHERE s LIKE 'a!%' ESCAPE '!' OR s ILIKE 'É' OR s SIMILAR TO 'b.*' OR s GLOB '?' OR s ^@ 'a '
SELECT id FROM a WHERE contains(s, '%') OR 'a' IN s OR k IN [4, 5] OR k = ANY ([0])
SELECT id FROM a WHERE substring(s, 0, 2) = 'a' OR s[2:] = ' ' OR left(s, -1) = 'a' OR length(s) = 0
SELECT id FROM a WHERE TRY_CAST(s AS INTEGER) = 1 OR TRY(CAST(s AS INTEGER)) IS NOT NULL
SELECT k + 1, k * 1.5, k + 2147483648, m / 3, coalesce(k, -2147483648), count(*) FROM a GROUP BY ALL
SELECT coalesce(k, 1.5), CASE WHEN k > 1 THEN 1 ELSE m END, CASE WHEN j > 1 THEN '3' ELSE k END, sum(j * 2) FROM a GROUP BY ALL
SELECT extract(year FROM d), date_part('MONTH', d), date_trunc('month', d), count(*) FROM a GROUP BY ALL
-- Clocks
SELECT id FROM a WHERE d < current_date AND d < now() AND d < today() - 1 AND d < localtimestamp
SELECT typeof(current_date), typeof(now()), typeof(current_time), typeof(localtime), typeof(localtimestamp) FROM c
SELECT now() = current_timestamp, current_date = CAST(now() AS DATE), age(d) > INTERVAL 1 DAY FROM c
SELECT "current_date" > d FROM (SELECT current_date, d FROM a FULL JOIN b USING (d)), range(1)
SELECT current_date FROM (SELECT d AS current_date FROM a)
SELECT current_schema, current_user, user, current_setting('TimeZone') FROM c
