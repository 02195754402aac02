-- The largest from `since` on; or, `by_change`, those who differ most from the time before it.
SELECT $columns, now, before, sum(now) OVER () AS all_now
FROM (
    SELECT $columns, sumIf(bytes, time >= {since:UInt32}) AS now, sumIf(bytes, time < {since:UInt32}) AS before
    FROM ($traffic)
    GROUP BY $columns
)
WHERE if({by_change:Bool}, now != before, now != 0)
ORDER BY if({by_change:Bool}, toInt64(abs(now - before)), now) DESC, $columns
LIMIT {limit:UInt32}
