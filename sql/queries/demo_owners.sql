-- Who moved bytes from New York to Chicago in the busy windows, and in those before them.
SELECT
    user,
    workflow,
    arraySort(groupUniqArray(source)) AS sources,
    sumIf(bytes, window_start < {busy_since:UInt32}) AS before,
    sumIf(bytes, window_start >= {busy_since:UInt32}) AS during
FROM attribution
WHERE src_site = 'ny' AND dst_site = 'chi' AND window_start >= {since:UInt32} AND window_start < {until:UInt32}
GROUP BY user, workflow
ORDER BY during DESC, user, workflow
