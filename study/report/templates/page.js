// The page reads without this. It adds sorting, the choice of a baseline, and a run's details.
const UNITS = { k: 1e3, M: 1e6, B: 1e9, min: 60, h: 3600 };

function element(tag, text, ...children) {
  const made = document.createElement(tag);
  made.append(text, ...children);
  return made;
}

// A cell's first number, or its words. Remarks in small type do not count.
function sortKey(cell) {
  const text = [...cell.childNodes].filter(node => node.nodeName !== "SMALL").map(node => node.textContent).join("");
  const number = text.replace("−", "-").match(/^[[<]?([+-]?[\d.]+(?:e[+-]?\d+)?) ?(k|M|B|min|h)?/);
  if (number && !cell.matches(".name, .prose")) return number[1] * (UNITS[number[2]] ?? 1);
  return ["", "–", "base"].includes(text) ? null : text;
}

// Empty cells stay last, whichever the direction.
function compare(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  if (typeof a === "number" && typeof b === "number") return sign * (a - b);
  return sign * String(a).localeCompare(String(b), "en", { numeric: true });
}

// Rows stay under their headings. A third click restores the order.
function makeSortable(table) {
  const bodies = [...table.tBodies].map(body => [body, [...body.rows].filter(row => !row.querySelector("th"))]);
  const titles = [...table.querySelectorAll("th[scope=col]")];
  const repeated = table.querySelectorAll(".repeated");
  titles.forEach((title, column) => {
    const button = element("button", title.textContent);
    title.replaceChildren(button);
    button.onclick = () => {
      const order = { null: "ascending", ascending: "descending" }[title.getAttribute("aria-sort")];
      titles.forEach(other => other.removeAttribute("aria-sort"));
      repeated.forEach(cell => cell.classList.toggle("repeated", !order));
      if (order) title.setAttribute("aria-sort", order);
      for (const [body, rows] of bodies) {
        const keyed = rows.map(row => [sortKey(row.cells[column]), row]);
        if (order) keyed.sort(([a], [b]) => compare(a, b, order === "ascending" ? 1 : -1));
        body.append(...keyed.map(([, row]) => row));
      }
    };
  });
}

function offerBaselines(choice) {
  const section = choice.closest("section");
  const own = [...section.querySelectorAll(".gains")];
  const others = [...choice.querySelectorAll("details")];
  const names = [choice.dataset.baseline, ...others.map(other => other.firstChild.textContent)];
  const select = element("select", "", ...names.map(name => new Option(name)));
  const label = element("label", "Baseline ", select);
  const tables = others.map(other => other.querySelector("div"));
  const note = choice.lastElementChild;
  const shown = element("div", "");
  label.className = "chooser";
  own[0].before(label, shown);
  choice.parentElement.remove();
  select.onchange = () => {
    const index = select.selectedIndex;
    own.forEach(block => (block.hidden = index > 0));
    shown.replaceChildren(...(index ? [tables[index - 1], note] : []));
  };
}

function drawCurve(name, points, best) {
  const figure = document.getElementById("curve").content.cloneNode(true);
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const values = points.map(([, value]) => value);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const x = epoch => (100 * (epoch - first)) / (last - first || 1);
  const places = points.map(([epoch, value]) => `${x(epoch)},${(100 * (high - value)) / (high - low || 1)}`);
  const marksBest = best !== null && best >= first && best <= last;
  const captions = [high, low, `epochs ${first} to ${last}${marksBest ? `; the best on dev is ${best}` : ""}`];
  figure.querySelector("h3").textContent = name;
  figure.querySelector("svg").setAttribute("aria-label", `${name} by epoch`);
  figure.querySelector("polyline").setAttribute("points", [places[0], ...places].join(" "));
  figure.querySelectorAll("span").forEach((span, index) => (span.textContent = captions[index]));
  for (const end of ["x1", "x2"]) figure.querySelector("line").setAttribute(end, x(best));
  if (!marksBest) figure.querySelector("line").remove();
  return figure;
}

function openRun(details, number) {
  const run = details.runs[number];
  const dialog = document.querySelector("dialog");
  const settings = [["run_id", run.id], ...details.settings[run.settings]];
  const curves = Object.entries(run.curves).map(([name, points]) => drawCurve(name, points, run.best));
  dialog.querySelector("h3").textContent = run.title;
  dialog.querySelector(".cards").replaceChildren(...curves);
  dialog.querySelector("dl").replaceChildren(
    ...settings.map(([key, value]) => element("div", "", element("dt", key), element("dd", value))),
  );
  dialog.querySelector("pre").textContent = run.log || details.noLog.replace("{id}", run.id);
  dialog.showModal();
}

function offerRuns(block) {
  const details = JSON.parse(block.querySelector("script").textContent);
  for (const name of block.querySelectorAll("[data-run]")) {
    const button = element("button", name.textContent);
    button.onclick = () => openRun(details, name.dataset.run);
    name.replaceWith(button);
  }
}

document.querySelectorAll("table").forEach(makeSortable);
document.querySelectorAll(".baselines").forEach(offerBaselines);
document.querySelectorAll(".runs").forEach(offerRuns);
