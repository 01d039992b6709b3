SELECT reason, count(*) AS plays, sum(paid) AS refund
FROM (
    SELECT 'device' AS reason, p.paid
    FROM play p
    JOIN device d ON d.device_id = p.device_id
    WHERE d.maker = 'Maker 3' AND d.form = 'television' AND p.seconds < 1200
    UNION ALL
    SELECT 'site' AS reason, p.paid
    FROM play p
    JOIN site s ON s.country = p.country AND s.site_no = p.site_no
    WHERE s.country = 'NO' AND s.gigabits = 10
) AS refunds
GROUP BY reason
ORDER BY reason
