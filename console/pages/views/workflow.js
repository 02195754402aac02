import { loadCharts, sankey } from "../charts.js";
import { card, el, empty, figures, select, table, toned } from "../dom.js";
import { bytes, owner } from "../format.js";
import { controls, title } from "../parts.js";
import { apiUrl, ask, changed, get, go, view } from "../place.js";

const DRAWN = 14;
const LISTED = 50;
const crosses = (edge) => edge.own_site !== edge.other_site;
const EDGES = {
  Relation: (edge) => edge.relation,
  "Host or caller": (edge) => edge.other,
  Data: (edge) => edge.detail,
  Way: (edge) => edge.source,
  Sites: (edge) => (crosses(edge) ? toned("warn", `${edge.own_site} ↔ ${edge.other_site}`) : `within ${edge.own_site}`),
  ">Bytes": (edge) => bytes(edge.bytes),
};

export default async function workflow(meta) {
  const onsubmit = (event) => {
    event.preventDefault();
    go(view("workflow", { name: event.target.querySelector("input").value }));
  };
  const search = el("form", { class: "controls", onsubmit }, el("label", {}, "Workflow", el("input", { value: get("name") })), el("button", {}, "Show"));
  if (!get("name")) return chooser(search);

  const url = apiUrl("workflow", { name: get("name"), user: get("user"), move_to: get("move") });
  const [found] = await Promise.all([ask(url), loadCharts()]);
  const sites = [["", "choose a site"], ...meta.sites.map((site) => [site, site])];
  const top = [title(get("user") ? owner(found) : found.workflow, found, url), controls(search, select("What if it moved to", sites, get("move"), (move) => go(changed({ move }))))];
  if (!found.edges.length) return [top, card("", empty("Nothing is booked to this workflow in this time. ", el("a", { href: view("workflow") }, "See which there are")))];
  return [
    top,
    found.move && moved(found.move),
    card(
      "",
      figures(["runs in", found.sites.join(", ")], ...found.ways.map((one) => [`by ${one.source}; ${bytes(one.wan_bytes)} over the WAN`, bytes(one.bytes)])),
      sankey(paths(found), bytes),
      el("p", { class: "faint" }, "Callers are on the left; on the right are its ways, sites, hosts and data. Orange crosses the WAN, and blue stays within a site."),
    ),
    card(found.edges.length > LISTED ? `The largest ${LISTED}; the export has more` : "", table(EDGES, found.edges.slice(0, LISTED))),
  ];
}

async function chooser(search) {
  const url = apiUrl("who", { by: "user,workflow", local: true, limit: 40 });
  const found = await ask(url);
  const columns = { Workflow: ({ key }) => el("a", { href: view("workflow", { name: key.workflow, user: key.user }) }, owner(key)), ">Bytes": (row) => bytes(row.bytes) };
  const ifNone = "No workflow is named in this time. A job names its own with WANLEDGER_WORKFLOW.";
  return [title("Workflows", found, url), search, card("", table(columns, found.rows.filter((row) => row.key.workflow), ifNone))];
}

function paths(found) {
  const self = ["self", found.workflow];
  return found.edges.slice(0, 200).map((edge, rank) => {
    const node = (kind, label) => [JSON.stringify([kind, edge.other_site, label]), label];
    const other = rank < DRAWN ? edge.other : `others in ${edge.other_site}`;
    const data = rank < DRAWN && edge.detail ? [node("data", edge.detail)] : [];
    const uses = [self, [`way ${edge.source}`, edge.source], node("site", edge.other_site), node("host", other), ...data];
    return { names: edge.relation === "called by" ? [node("caller", other), self] : uses, size: edge.bytes, crosses: crosses(edge) };
  });
}

const moved = (move) =>
  card(
    `If it moved to ${move.site}`,
    figures(["over the WAN now", bytes(move.wan_bytes_now)], ["removed", bytes(move.removed_bytes), "good"], ["added", bytes(move.added_bytes), move.added_bytes ? "bad" : null], ["over the WAN after", bytes(move.wan_bytes_after)]),
    el("h2", {}, "What should move with it"),
    table(EDGES, move.move_with_it, "Nothing: it would leave nothing behind that it uses."),
  );
