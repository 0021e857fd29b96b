"use strict";

const collator = new Intl.Collator("en", { numeric: true });

async function unpackedRows(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const holder = document.createElement("template");
  holder.innerHTML = await new Response(stream).text(); // escaped when the report was written
  return [...holder.content.children];
}

function sortKey(cell) {
  const value = cell.dataset.value;
  return value === undefined ? cell.textContent : Number(value.replace("inf", "Infinity"));
}

// Missing numbers go last in either direction.
function compareKeys(a, b, direction) {
  if (typeof a === "string") return direction * collator.compare(a, b);
  return Number.isNaN(a) - Number.isNaN(b) || direction * ((a > b) - (a < b));
}

function toggleDetail(row) {
  const button = row.querySelector("button");
  const open = button.ariaExpanded === "true";
  button.ariaExpanded = String(!open);
  if (open) return row.nextElementSibling.remove();
  const detail = document.createElement("tr");
  detail.className = "detail";
  detail.innerHTML = `<td colspan="${row.cells.length}"><div><p class="reason"></p><pre><code></code></pre></div></td>`;
  detail.querySelector("p").textContent = row.dataset.reason;
  detail.querySelector("code").textContent = row.dataset.call;
  row.after(detail);
}

async function enliven(listing) {
  const [body, search, verdict, status, more, packed] = [
    "tbody", "input", "select", "[role=status]", ".status button", "script",
  ].map((selector) => listing.querySelector(selector));
  const headings = [...listing.querySelectorAll("th")];
  const page = Number(listing.dataset.page);
  const entries = [...body.rows, ...(packed ? await unpackedRows(packed) : [])].map((row) => ({
    row,
    text: [...[...row.cells].map((cell) => cell.textContent), row.dataset.reason].join(" ").toLowerCase(),
  }));
  let limit = page;

  function show(newLimit = page) {
    limit = newLimit;
    const words = search.value.toLowerCase().split(/\s+/);
    const matching = entries.filter(
      ({ row, text }) => (!verdict?.value || row.dataset.verdict === verdict.value) && words.every((word) => text.includes(word)),
    );
    for (const button of body.querySelectorAll("[aria-expanded=true]")) button.ariaExpanded = "false";
    body.replaceChildren(...matching.slice(0, limit).map(({ row }) => row));
    const [shown, matched, total] = [body.rows, matching, entries].map((list) => list.length.toLocaleString("en"));
    status.textContent = `Showing ${shown} of ${matched}` + (matched === total ? "" : ` that match, out of ${total}`);
    more.hidden = matching.length <= limit;
  }

  headings.forEach((heading, column) =>
    heading.addEventListener("click", () => {
      const direction = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = direction > 0 ? "ascending" : "descending";
      for (const entry of entries) entry.key = sortKey(entry.row.cells[column]);
      entries.sort((a, b) => compareKeys(a.key, b.key, direction));
      show();
    }),
  );
  search.addEventListener("input", () => show());
  verdict?.addEventListener("change", () => show());
  more.addEventListener("click", () => show(4 * limit));
  body.addEventListener("click", (event) => {
    const row = event.target.closest("tr[data-call]");
    if (row) toggleDetail(row);
  });
  listing.querySelector(".controls").hidden = false;
  show();
}

document.querySelectorAll(".listing").forEach(enliven);

// Paper cannot be clicked open.
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((details) => (details.open = true)));
