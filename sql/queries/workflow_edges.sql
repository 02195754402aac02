-- All that is booked to a workflow, and the calls that others made to it.
SELECT
    workflow = {workflow:String} AND {user:String} IN ('', user) AS own,
    if(own, '', if(workflow = '', user, concat(user, ':', workflow))) AS caller,
    source, role, src_site, dst_site, peer, port, detail,
    if(role = '', host, '') AS target,
    sum(bytes) AS moved
FROM attribution
WHERE window_start >= {since:UInt32} AND window_start < {until:UInt32}
    AND (own OR role = 'client' AND (toString(peer), port) IN (SELECT arrayJoin(arrayZip({addresses:Array(String)}, {ports:Array(UInt16)}))))
GROUP BY own, caller, source, role, src_site, dst_site, peer, port, detail, target
HAVING moved > 0
ORDER BY moved DESC, peer, port, detail
LIMIT {limit:UInt32}
