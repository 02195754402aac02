-- Each window from New York to Chicago: what the switch counted, what was booked, and to whom the most.
SELECT
    toUnixTimestamp(c.window_start) AS start, switch_bytes, attributed_bytes, ratio, utilization, status, largest
FROM coverage AS c
LEFT JOIN (
    SELECT window_start, argMax(owner, moved) AS largest
    FROM (
        SELECT window_start, if(workflow = '', user, concat(user, ':', workflow)) AS owner, sum(bytes) AS moved
        FROM attribution
        WHERE src_site = 'ny' AND dst_site = 'chi'
        GROUP BY window_start, owner
    )
    GROUP BY window_start
) AS a ON a.window_start = c.window_start
WHERE src_site = 'ny' AND dst_site = 'chi' AND start >= {since:UInt32} AND start < {until:UInt32}
ORDER BY start
