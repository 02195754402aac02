INSERT INTO loaded
SELECT {target:UUID}, {source:String}, writer, batch, checksum
FROM system.one
ARRAY JOIN {writers:Array(String)} AS writer, {batches:Array(Int64)} AS batch, {checksums:Array(Int64)} AS checksum
