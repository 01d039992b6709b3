-- Two years of a food delivery service, made by DuckDB with TimeZone = 'UTC'.
CREATE MACRO draw(i, salt, n) AS (hash(i::BIGINT * 97 + salt) % n::UBIGINT)::INTEGER;
CREATE MACRO one_of(choices, i, salt) AS choices[draw(i, salt, len(choices)) + 1];
CREATE MACRO at_time(i, n) AS TIMESTAMP '2025-01-01' + to_seconds((i::BIGINT * 63072000 // n)::BIGINT);
CREATE MACRO email_of(i) AS one_of(['mia', 'Noah', 'sofia', 'Liam', 'zoe', 'Omar'], i, 1) || i || '@'
  || one_of(['example.com', 'example.com', 'example.net', 'post.example', 'uni.example'], i, 2);
CREATE MACRO reference_of(i) AS 'D' || upper(substr(md5('d' || i), 1, 4)) || lpad(i::VARCHAR, 7, '0');
CREATE MACRO restaurant_of(i) AS least(draw(i, 11, 4000), draw(i, 12, 4000));

CREATE TABLE users AS SELECT
  i::INTEGER AS id, md5('u' || i)::UUID::VARCHAR AS public_id, email_of(i) AS email,
  one_of(['Mia', 'Noah', 'Sofía', 'Liam', 'Zoë', 'Omar', 'Ines', 'Jon'], i, 3) || ' '
    || one_of(['Berg', 'Müller', 'Okafor', 'Silva', 'Novak', 'Tanaka', 'Rossi'], i, 4) AS full_name,
  CASE WHEN draw(i, 5, 10) > 0 THEN '+47 ' || (40000000 + i * 7) END AS phone,
  draw(i, 6, 60) AS city_id, (draw(i, 7, 12) > 0)::TINYINT AS is_active, at_time(i, 300000) AS date_joined,
  json_object('language', one_of(['en', 'en', 'de', 'es'], i, 8), 'newsletter', draw(i, 9, 4) = 0) AS preferences
FROM range(300000) t(i);

CREATE TABLE deliveries AS SELECT
  i AS id, reference_of(i) AS reference, draw(i, 10, 300000) AS user_id, restaurant_of(i) AS restaurant_id,
  CASE WHEN draw(i, 13, 25) > 0 THEN draw(i, 14, 2500) END AS courier_id,
  CASE WHEN draw(i, 13, 25) = 0 THEN 'cancelled' WHEN i >= 1499900 THEN one_of(['placed', 'on_the_way'], i, 15) ELSE 'delivered' END AS state,
  one_of(['ios', 'ios', 'android', 'android', 'web'], i, 16) AS channel,
  ((draw(i, 17, 9000) + 800) * 0.01)::DECIMAL(10, 2) AS subtotal,
  (greatest(draw(i, 18, 1200) - 600, 0) * 0.01)::DECIMAL(8, 2) AS tip,
  CASE WHEN draw(i, 19, 8) = 0 THEN one_of(['SAVE', 'save', 'Save'], i, 20) || draw(i, 21, 150) END AS promo_code,
  (draw(i, 22, 1500) / 100)::DOUBLE AS distance_km, at_time(i, 1500000) AS created_at,
  CASE WHEN state = 'delivered' THEN at_time(i, 1500000) + to_seconds(draw(i, 23, 3600) + 600) END AS delivered_at
FROM range(1500000) t(i);

CREATE TABLE delivery_lines AS SELECT
  i AS id, i * 3 // 5 AS delivery_id, restaurant_of(i * 3 // 5) * 15 + draw(i, 24, 15) AS dish_id,
  (draw(i, 25, 3) + 1)::SMALLINT AS quantity, ((draw(i, 26, 2500) + 300) * 0.01)::DECIMAL(8, 2) AS price
FROM range(2500000) t(i);

CREATE TABLE reviews AS SELECT
  i::INTEGER AS id, i * 4 AS delivery_id, one_of([1, 2, 3, 4, 4, 5, 5, 5], i, 27)::TINYINT AS stars,
  CASE WHEN draw(i, 28, 400) = 0 THEN 'Worried about an Allergy: nobody could tell me what was in it.'
    WHEN draw(i, 28, 3) > 0 THEN one_of(['Arrived hot, and early. ', 'A bit cold this time. ', 'Crème brûlée was superb! ', 'The bag was torn. '], i, 29)
      || repeat('I would order from them again. ', draw(i, 30, 6)) END AS comment,
  at_time(i, 375000) + INTERVAL 3 HOUR AS written_at
FROM range(375000) t(i);

CREATE TABLE app_sessions AS SELECT
  i AS id, draw(i, 31, 300000) AS user_id, at_time(i, 1000000) AS started_at,
  'https://eat.example/' || one_of(['home', 'search', 'restaurant', 'offers', 'account'], i, 32) || '/' || draw(i, 33, 4000) AS landing_url,
  json_object('platform', one_of(['ios', 'android', 'web'], i, 34), 'version', '7.' || draw(i, 35, 12),
              'load_ms', draw(i, 36, 3000), 'crashed', draw(i, 37, 250) = 0) AS client
FROM range(1000000) t(i);

CREATE TABLE cities AS SELECT i::INTEGER AS id, 'City ' || i AS name, one_of(['NO', 'DE', 'ES', 'GB', 'PT'], i, 38) AS country FROM range(60) t(i);

CREATE TABLE restaurants AS SELECT
  i::INTEGER AS id, 'kitchen-' || i AS slug, one_of(['Golden', 'Little', 'Café', 'Urban'], i, 39) || ' Kitchen ' || i AS name,
  draw(i, 40, 60) AS city_id,
  [one_of(['pizza', 'burgers', 'indian', 'thai', 'salads'], i, 41)] || CASE WHEN draw(i, 42, 80) = 0 THEN ['georgian'] ELSE [] END AS cuisines,
  ((draw(i, 43, 15) + 15) * 0.01)::DECIMAL(4, 3) AS commission,
  json_object('exclusive', draw(i, 44, 100) = 0, 'manager', 'manager ' || draw(i, 45, 40)) AS contract
FROM range(4000) t(i);

CREATE TABLE dishes AS SELECT
  i::INTEGER AS id, (i // 15)::INTEGER AS restaurant_id, one_of(['Soup', 'Bowl', 'Wrap', 'Curry', 'Cake'], i, 46) || ' ' || i AS name,
  draw(i, 47, 6) = 0 AS is_vegan
FROM range(60000) t(i);

CREATE TABLE couriers AS SELECT
  i::INTEGER AS id, 'Courier ' || i AS name, one_of(['bike', 'bike', 'scooter', 'car'], i, 48) AS vehicle,
  DATE '2022-01-01' + draw(i, 49, 1090) AS hired_on
FROM range(2500) t(i);

CREATE TABLE promotions AS SELECT 'SAVE' || i AS code, 'campaign ' || i // 10 AS campaign, (5 + i % 6 * 5)::INTEGER AS percent_off FROM range(150) t(i);

CREATE TABLE memberships AS SELECT
  md5('m' || i)::UUID AS id, md5('u' || i * 6)::UUID AS user_public_id, lower(email_of(i * 6)) AS billing_email,
  CASE WHEN draw(i, 50, 60) = 0 THEN 'business' ELSE one_of(['basic', 'basic', 'family'], i, 51) END AS tier,
  one_of([4.99, 9.99, 24.5], i, 52)::DECIMAL(38, 10) AS monthly_fee, at_time(i, 50000)::TIMESTAMPTZ AS started_at,
  CASE WHEN draw(i, 53, 5) = 0 THEN (at_time(i, 50000) + to_days(draw(i, 54, 200)))::TIMESTAMPTZ END AS cancelled_at
FROM range(50000) t(i);

CREATE TABLE refunds AS SELECT
  md5('r' || i)::UUID AS id, reference_of(i * 50) AS delivery_reference, (draw(i, 55, 3000) * 0.01)::DECIMAL(38, 10) AS amount,
  one_of(['late', 'missing item', 'cold', 'wrong order'], i, 56) AS reason, (at_time(i, 30000) + INTERVAL 1 DAY)::TIMESTAMPTZ AS issued_at
FROM range(30000) t(i);
