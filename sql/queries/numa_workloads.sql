-- Each workload's sums in a span, and whether it has drifted by the span's end. Those that have come first.
SELECT
    host, cgroup, any(job) AS job, any(account) AS account,
    argMax(how, window_start) AS pinning,
    multiIf(
        max(window_start) < {recent:UInt32}, '',
        pinning NOT IN ('socket', '') AND countIf(how = 'socket') > 0, 'lost its pin',
        -- Pages move once when a workload is pinned, so the window in which that happened does not count.
        pinning = 'socket' AND countIf(how = 'socket' AND before = 'socket' AND pages > {pages:UInt64} AND window_start >= {recent:UInt32}) > 0,
        'migrates again',
        ''
    ) AS drift,
    sum(nanoseconds) / 1e9 AS migration_seconds,
    sum(pages) AS pages_migrated,
    sum(local) AS local_faults,
    sum(remote) AS remote_faults
FROM (
    SELECT
        window_start, host, cgroup, job, account, pinning AS how,
        sum(pages_migrated) AS pages, sum(migration_ns) AS nanoseconds, sum(local_faults) AS local, sum(remote_faults) AS remote,
        lagInFrame(toString(how)) OVER (PARTITION BY host, cgroup ORDER BY window_start) AS before
    FROM numa
    WHERE window_start >= {since:UInt32} AND window_start < {until:UInt32}
    GROUP BY window_start, host, cgroup, job, account, how
    HAVING sum(reports) > 0
)
GROUP BY host, cgroup
ORDER BY drift = '', migration_seconds DESC, remote_faults DESC, host, cgroup
LIMIT {limit:UInt32}
