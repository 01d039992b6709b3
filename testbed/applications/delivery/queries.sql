-- log_in
SELECT users.id, users.public_id, users.email, users.full_name, users.is_active FROM ops.users WHERE upper(users.email) = upper('Sofia4100@Uni.example') OR upper(users.email) = upper('noah77@post.example') LIMIT 21;
-- profile
SELECT u.full_name, u.preferences->>'language' AS language, c.name AS city, m.tier FROM ops.users u JOIN office.cities c ON c.id = u.city_id LEFT JOIN office.memberships m ON m.user_public_id = u.public_id::UUID WHERE u.id = 60600;
-- my_orders
SELECT d.reference, d.created_at, d.subtotal + d.tip AS paid, r.name FROM ops.deliveries d INNER JOIN office.restaurants r ON d.restaurant_id = r.id WHERE d.user_id = 1234 ORDER BY d.created_at DESC LIMIT 10;
-- receipt
SELECT s.name, l.quantity, l.price, l.quantity * l.price AS amount FROM ops.deliveries d JOIN ops.delivery_lines l ON l.delivery_id = d.id JOIN office.dishes s ON s.id = l.dish_id WHERE d.id = 987654 ORDER BY l.id;
-- admin_page
SELECT d.id, d.reference, d.state, u.email, r.name, k.name AS courier FROM ops.deliveries d INNER JOIN ops.users u ON d.user_id = u.id INNER JOIN office.restaurants r ON d.restaurant_id = r.id LEFT OUTER JOIN office.couriers k ON d.courier_id = k.id ORDER BY d.created_at DESC, d.id DESC LIMIT 50 OFFSET 100;
-- admin_count
SELECT count(*) AS count_1 FROM (SELECT d.id AS id, d.state AS state FROM ops.deliveries d WHERE d.state IN ('placed', 'on_the_way') AND d.created_at::DATE >= DATE '2026-12-01') AS anon_1;
-- admin_search
SELECT id, email, full_name FROM ops.users WHERE email ILIKE '%omar2999%' OR phone LIKE '%2999%' ORDER BY id LIMIT 25;
-- prefetch
SELECT l.id, l.delivery_id, l.dish_id, l.quantity, s.name FROM ops.delivery_lines l LEFT JOIN office.dishes s ON s.id = l.dish_id WHERE l.delivery_id IN (11, 5023, 88141, 230007, 410555, 700001, 901234, 1200345, 1400002, 1499000);
-- has_refund
SELECT d.reference, d.subtotal FROM ops.deliveries d WHERE d.restaurant_id = 17 AND EXISTS (SELECT 1 FROM office.refunds f WHERE f.delivery_reference = d.reference);
-- annotated
SELECT u.id, u.email, (SELECT count(*) FROM ops.deliveries d WHERE d.user_id = u.id) AS orders, (SELECT max(d.created_at) FROM ops.deliveries d WHERE d.user_id = u.id) AS last_order FROM ops.users u WHERE u.date_joined >= '2026-12-30' ORDER BY u.id;
-- tiles
SELECT (SELECT count(*) FROM ops.deliveries WHERE state = 'cancelled') AS cancelled, (SELECT sum(tip) FROM ops.deliveries WHERE channel = 'web') AS web_tips, (SELECT count(*) FROM ops.deliveries WHERE promo_code IS NOT NULL) AS promoted, (SELECT count(*) FROM office.memberships WHERE cancelled_at IS NULL) AS members;
-- daily_orders
SELECT CAST(created_at AS DATE) AS day, count(*) AS orders, sum(subtotal) AS sales FROM ops.deliveries WHERE created_at >= TIMESTAMP '2026-12-31' - INTERVAL 30 DAY GROUP BY 1 ORDER BY 1;
-- hourly_panel
SELECT time_bucket(INTERVAL 15 MINUTE, created_at) AS time, channel, count(*) AS value FROM ops.deliveries WHERE created_at BETWEEN '2026-11-27T00:00:00Z' AND '2026-11-28T00:00:00Z' GROUP BY 1, 2 ORDER BY 1, 2;
-- monthly_channels
SELECT strftime(created_at, '%Y-%m') AS month, count(*) FILTER (WHERE channel = 'web') AS web, count_if(channel <> 'web') AS apps, round(avg(subtotal), 2) AS basket FROM ops.deliveries WHERE year(created_at) = 2026 GROUP BY month ORDER BY month;
-- heat_map
SELECT extract(isodow FROM d.created_at) AS weekday, extract(hour FROM d.created_at) AS hour, count(*) AS orders FROM ops.deliveries d JOIN office.restaurants r ON r.id = d.restaurant_id JOIN office.cities c ON c.id = r.city_id WHERE c.name = 'City 12' GROUP BY ALL;
-- delivery_times
SELECT k.vehicle, avg(date_diff('minute', d.created_at, d.delivered_at)) AS minutes, max(d.distance_km) AS farthest FROM ops.deliveries d JOIN office.couriers k ON k.id = d.courier_id WHERE date_trunc('quarter', d.created_at) = DATE '2026-10-01' AND d.state = 'delivered' GROUP BY 1;
-- basket_sizes
SELECT floor(subtotal / 10) * 10 AS bucket, count(*) AS orders FROM ops.deliveries GROUP BY 1 ORDER BY 1;
-- commission
SELECT c.country, c.name, sum(d.subtotal * r.commission) AS earned FROM ops.deliveries d JOIN office.restaurants r ON r.id = d.restaurant_id JOIN office.cities c ON c.id = r.city_id WHERE d.state = 'delivered' AND date_trunc('month', d.created_at) = '2026-11-01' GROUP BY ROLLUP (c.country, c.name);
-- best_dishes
SELECT s.name, sum(l.quantity) AS sold FROM ops.delivery_lines l JOIN office.dishes s ON s.id = l.dish_id JOIN office.restaurants r ON r.id = s.restaurant_id WHERE list_contains(r.cuisines, 'georgian') GROUP BY s.name ORDER BY sold DESC, s.name LIMIT 10;
-- exclusive_ratings
SELECT r.contract->>'manager' AS manager, round(avg(v.stars), 2) AS stars, count(*) AS reviews FROM office.restaurants r JOIN ops.deliveries d ON d.restaurant_id = r.id JOIN ops.reviews v ON v.delivery_id = d.id WHERE (r.contract->>'exclusive')::BOOLEAN GROUP BY 1;
-- complaints
SELECT v.written_at, v.stars, left(v.comment, 40) AS excerpt FROM ops.reviews v WHERE lower(v.comment) LIKE '%allergy%' AND v.stars <= 2;
-- campaigns
SELECT p.campaign, count(*) AS uses, sum(d.subtotal * p.percent_off / 100) AS given_away FROM ops.deliveries d JOIN office.promotions p ON p.code = upper(d.promo_code) WHERE d.created_at >= '2026-09-01' GROUP BY 1;
-- business_members
SELECT m.billing_email, count(d.id) AS orders, coalesce(sum(d.subtotal), 0) AS spent FROM office.memberships m JOIN ops.users u ON u.public_id = m.user_public_id::VARCHAR LEFT JOIN ops.deliveries d ON d.user_id = u.id WHERE m.tier = 'business' AND m.cancelled_at IS NULL GROUP BY 1;
-- same_email
SELECT u.id, u.full_name, m.monthly_fee FROM office.memberships m JOIN ops.users u ON lower(u.email) = m.billing_email WHERE m.cancelled_at::DATE BETWEEN '2026-12-01' AND '2026-12-07';
-- refund_report
SELECT f.reason, d.channel, count(*) AS refunds, sum(f.amount) AS refunded, sum(d.subtotal) AS sold FROM office.refunds f JOIN ops.deliveries d ON d.reference = f.delivery_reference WHERE f.issued_at > TIMESTAMPTZ '2026-12-31 00:00:00+00' - INTERVAL 2 MONTH GROUP BY ALL;
-- last_job
SELECT DISTINCT ON (k.id) k.name, d.reference, d.created_at FROM office.couriers k JOIN ops.deliveries d ON d.courier_id = k.id WHERE k.hired_on >= '2024-12-01' ORDER BY k.id, d.created_at DESC;
-- week_on_week
WITH weekly AS (SELECT restaurant_id, date_trunc('week', created_at) AS week, sum(subtotal) AS sales FROM ops.deliveries GROUP BY 1, 2)
SELECT r.name, this.sales, before.sales AS sales_before FROM weekly this JOIN weekly before ON before.restaurant_id = this.restaurant_id JOIN office.restaurants r ON r.id = this.restaurant_id WHERE this.week = DATE '2026-12-14' AND before.week = DATE '2026-12-07' AND r.city_id = 3;
-- crashes
SELECT client->>'platform' AS platform, client->>'version' AS version, count(*) AS sessions, count_if((client->>'crashed')::BOOLEAN) AS crashed FROM ops.app_sessions WHERE started_at >= '2026-12-01' GROUP BY ALL;
-- landing_pages
SELECT split_part(landing_url, '/', 4) AS page, count(DISTINCT user_id) AS visitors FROM ops.app_sessions WHERE started_at::DATE > DATE '2026-12-31' - 14 GROUP BY 1;
-- finance_export
SELECT d.reference, d.created_at, d.subtotal, d.tip, r.slug FROM ops.deliveries d JOIN office.restaurants r ON r.id = d.restaurant_id WHERE extract(year FROM d.created_at) = 2026 AND extract(quarter FROM d.created_at) = 3;
