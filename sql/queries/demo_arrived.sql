-- How many hosts have reported each window, and in how many directions its switch bytes are known.
SELECT
    (SELECT uniqExact(window_start, host) FROM sensor_health
     WHERE window_start >= {since:UInt32} AND window_start < {until:UInt32}) AS reports,
    (SELECT count() FROM coverage
     WHERE status != 'unknown' AND window_start >= {since:UInt32} AND window_start < {until:UInt32}) AS directions
