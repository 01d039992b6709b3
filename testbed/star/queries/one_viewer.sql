SELECT p.play_id, p.played_on, t.title_name, d.form, p.seconds
FROM viewer v
JOIN play p ON p.viewer_id = v.viewer_id
JOIN title t ON t.title_code = p.title_code
JOIN device d ON d.device_id = p.device_id
WHERE v.email LIKE 'viewer25@%'
ORDER BY play_id
