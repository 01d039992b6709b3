-- Every value follows from its row's number by MD5, so neither threads nor DuckDB's version can change it.
CREATE MACRO draw(i, salt) AS (md5_number_lower(salt || i) % 1000000007) / 1000000007;
CREATE MACRO below(n, i, salt) AS CAST(floor(n * draw(i, salt)) AS BIGINT);
CREATE MACRO pick(choices, i, salt) AS choices[1 + below(len(choices), i, salt)];
-- A tenth of the keys get over half of the rows. The prime spreads them, so that they form no range.
CREATE MACRO skewed(n, i, salt) AS CAST(floor(n * pow(draw(i, salt), 4)) AS BIGINT) * 1000003 % n;
CREATE MACRO code(i) AS upper(left(md5('code' || i), 3)) || '-' || i;
CREATE MACRO country_of(i) AS ['US', 'BR', 'IN', 'DE', 'JP', 'MX', 'FR', 'NG', 'KR', 'PL', 'NO', 'NZ'][1 + i % 12];

CREATE VIEW viewer AS
SELECT i + 1 AS viewer_id,
       'viewer' || (i + 1) || '@' || pick(['example.com', 'example.org', 'example.net'], i, 'mail') AS email,
       CASE WHEN i % 250 = 7 THEN 'press' ELSE pick(['free', 'free', 'free', 'basic', 'basic', 'family'], i, 'tier') END AS tier,
       CASE WHEN i % 9 > 0 THEN 1945 + below(62, i, 'born') END AS born,
       DATE '2015-01-01' + CAST(below(2555, i, 'joined') AS INTEGER) AS joined_on
FROM range(viewers()) AS numbers(i);

CREATE VIEW title AS
SELECT code(i) AS title_code,
       pick(['Silent', 'Last', 'Northern', 'Paper', 'Burning', 'Second', 'Hollow'], i, 'first') || ' '
           || pick(['Harbour', 'Winter', 'Orchard', 'Signal', 'Kingdom', 'Mile'], i, 'second') || ' ' || i AS title_name,
       pick(['drama', 'drama', 'drama', 'comedy', 'comedy', 'crime', 'nature', 'sport', 'anime', 'opera'], i, 'genre') AS genre,
       'Studio ' || i % 200 AS studio,
       2024 - CAST(floor(70 * pow(draw(i, 'released'), 2)) AS BIGINT) AS released,
       CAST(below(50000000, i, 'fee') AS DECIMAL(11, 0)) * 0.01 AS licence_fee
FROM range(titles()) AS numbers(i);

CREATE VIEW calendar AS
SELECT DATE '2022-01-01' + CAST(i AS INTEGER) AS on_date,
       year(on_date) || ' ' || ['winter', 'spring', 'summer', 'autumn'][quarter(on_date)] AS season,
       dayname(on_date) AS day_name,
       CASE WHEN i % 73 = 20 THEN 'premiere' WHEN i % 181 = 90 THEN 'cup final' END AS event
FROM range(1096) AS numbers(i);

CREATE VIEW device AS
SELECT i + 1 AS device_id,
       'Maker ' || below(25, i, 'maker') AS maker,
       pick(['phone', 'phone', 'tablet', 'television', 'television', 'laptop', 'console'], i, 'form') AS form
FROM range(800) AS numbers(i);

CREATE VIEW site AS
SELECT country_of(i) AS country,
       i // 12 + 1 AS site_no,
       'Carrier ' || below(40, i, 'carrier') AS carrier,
       pick([10, 40, 100, 400], i, 'gigabits') AS gigabits
FROM range(1800) AS numbers(i);

-- Plays are in the order of time and grow more frequent. Some are anonymous, and the last titles are never played.
CREATE VIEW play AS
SELECT i + 1 AS play_id,
       DATE '2022-01-01' + CAST(floor(1096 * sqrt(i / plays())) AS INTEGER) AS played_on,
       CASE WHEN i % 16 > 0 THEN 1 + skewed(viewers(), i, 'viewer') END AS viewer_id,
       code(title_number) AS title_code,
       1 + skewed(800, i, 'device') AS device_id,
       country_of(site_number) AS country,
       site_number // 12 + 1 AS site_no,
       5 + below(7200, i, 'seconds') AS seconds,
       [0, 0, 0, 0, 0.99, 2.49, 4.99][1 + seconds % 7] AS paid,
       CASE WHEN seconds % 11 < 2 THEN 1 + seconds % 5 END AS stars,
       'https://example.com/' || ['home', 'search', 'mail', 'friend'][1 + i % 4] || '/' || seconds * 7919 % 100003 AS referrer
FROM (
    SELECT i, skewed(titles() * 9 // 10, i, 'title') AS title_number, skewed(1800, i, 'site') AS site_number
    FROM range(plays()) AS numbers(i)
);
