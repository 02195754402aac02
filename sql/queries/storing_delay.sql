-- How long the reports that were stored lately had been waiting, whichever worker stored them.
SELECT toFloat64(max(toUnixTimestamp(booked_at) - toInt64(toUnixTimestamp(received_at)))) AS seconds
FROM report_heads
WHERE booked_at >= toDateTime({since:UInt32}) AND booked_at < toDateTime({until:UInt32})
