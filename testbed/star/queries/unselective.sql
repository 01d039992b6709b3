SELECT v.tier, d.form, count(*) AS plays, sum(p.paid) AS revenue
FROM play p
JOIN viewer v ON v.viewer_id = p.viewer_id
JOIN device d ON d.device_id = p.device_id
WHERE v.born >= 1950
  AND d.form <> 'console'
GROUP BY v.tier, d.form
ORDER BY tier, form
