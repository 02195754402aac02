import { card, el, table, toned } from "../dom.js";
import { count, percent } from "../format.js";
import { title } from "../parts.js";
import { apiUrl, ask } from "../place.js";

const WORKLOADS = {
  Host: (row) => row.host,
  Workload: (row) => row.job || row.cgroup,
  Account: (row) => row.account,
  Pinning: (row) => (row.drift ? toned("bad", `✕ ${row.drift} (${row.pinning})`) : toned(row.pinning === "socket" && "good", row.pinning)),
  ">Time migrating": (row) => `${row.migration_seconds.toFixed(2)} s`,
  ">Pages migrated": (row) => count(row.pages_migrated),
  ">Hint faults": (row) => count(row.local_faults + row.remote_faults),
  ">Remote": (row) => percent(row.remote_faults / (row.local_faults + row.remote_faults) || 0),
};

export default async function numa() {
  const url = apiUrl("numa");
  const found = await ask(url);
  const ifNone = "No host has reported NUMA activity in this time. Set numa = true under [sensor] on hosts with several sockets.";
  return [
    title("NUMA", found, url),
    card("The workloads that lose most to page migration", table(WORKLOADS, found.workloads, ifNone)),
    el("p", { class: "faint" }, "Those that have drifted come first. `wanledger numa audit` on the host tells more, and `wanledger numa pin` plans the cure."),
  ];
}
