// The table of queries. Only one page of it is ever in the document.
const PAGE = 50, TRUTH = "#1f2933";
const { runs, colours, queries } = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const colour = (run) => colours[run % colours.length];
const length = ([, , , truth]) => (truth.length ? truth[0][1] - truth[0][0] : 0);
const columns = [
  ["id", (row) => row[0]],
  ["query", (row) => row[1]],
  ["length, s", length, 1],
  ...runs.map((name, run) => [runs.length > 1 ? `IoU: ${name}` : "IoU", (row) => row[4][run][2], 2]),
];
const order = new Intl.Collator(undefined, { numeric: true }).compare;
let shown = queries, first = 0;

function lane(spans, duration, background) {
  return make("div", { className: "lane" }, ...spans.filter(([start, end]) => end > start).map(([start, end]) => {
    const bar = make("i", { title: `${start.toFixed(1)} to ${end.toFixed(1)} s` });
    Object.assign(bar.style, { background, left: `${100 * start / duration}%`, width: `${100 * (end - start) / duration}%` });
    return bar;
  }));
}

function draw() {
  $("#queries tbody").replaceChildren(...shown.slice(first, first + PAGE).map((row) => make("tr", {},
    ...columns.map(([, value, digits]) => make("td", {}, digits ? value(row).toFixed(digits) : value(row))),
    make("td", {}, lane(row[3], row[2], TRUTH), ...row[4].map((found, run) => lane([found], row[2], colour(run)))),
  )));
  $("#place").textContent = shown.length ? `${first + 1}–${Math.min(first + PAGE, shown.length)} of ${shown.length}` : "none";
  $("#back").disabled = !first;
  $("#on").disabled = first + PAGE >= shown.length;
}

function search() {
  const words = $("#search").value.toLowerCase().split(/\s+/);
  shown = queries.filter(([id, query]) => words.every((word) => `${id} ${query}`.toLowerCase().includes(word)));
  first = 0;
  draw();
}

for (const [title, value, digits] of columns) {
  const head = make("th", {}, make("button", {}, title));
  head.onclick = () => {
    const sign = head.ariaSort === "ascending" ? -1 : 1;
    for (const other of head.parentNode.children) other.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    queries.sort((a, b) => sign * (digits ? value(a) - value(b) : order(value(a), value(b))));
    search();
  };
  $("#queries thead tr").append(head);
}
$("#queries thead tr").append(make("th", {}, "timeline"));
["truth", ...runs].forEach((name, at) => {
  const key = make("span", { className: "key" });
  key.style.background = at ? colour(at - 1) : TRUTH;
  $("#legend").append(key, name);
});
$("#search").oninput = search;
$("#back").onclick = () => { first -= PAGE; draw(); };
$("#on").onclick = () => { first += PAGE; draw(); };
draw();
