SELECT v.viewer_id, v.email, count(p.play_id) AS plays, max(p.played_on) AS last_play
FROM viewer v
LEFT JOIN play p ON p.viewer_id = v.viewer_id AND p.paid > 0
WHERE v.tier = 'press'
GROUP BY v.viewer_id, v.email
ORDER BY viewer_id
