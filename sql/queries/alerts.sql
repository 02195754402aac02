-- The alerts that were open at any time in a span: those that still are come first, then the newest.
SELECT id, kind, link, src_site, dst_site, state, since, fired_at, resolved_at, summary, details, notified
FROM alerts
WHERE fired_at < toDateTime({until:UInt32}) AND (state = 'firing' OR resolved_at >= toDateTime({since:UInt32}))
ORDER BY state, fired_at DESC, id
LIMIT 1000
