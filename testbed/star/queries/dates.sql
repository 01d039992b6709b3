SELECT c.event, d.form, count(*) AS plays, sum(p.paid) AS revenue
FROM play p
JOIN calendar c ON c.on_date = p.played_on
JOIN device d ON d.device_id = p.device_id
WHERE c.event IS NOT NULL
GROUP BY c.event, d.form
ORDER BY event, form
