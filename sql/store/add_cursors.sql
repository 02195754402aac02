INSERT INTO loaded
SELECT {target:UUID}, {source:String}, writer, batch
FROM system.one
ARRAY JOIN {writers:Array(String)} AS writer, {batches:Array(Int64)} AS batch
