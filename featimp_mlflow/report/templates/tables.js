for (const table of document.querySelectorAll(".sortable table")) {
  const heads = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies[0].rows];
  heads.forEach((head, column) => {
    const button = document.createElement("button");
    button.append(...head.childNodes);
    head.append(button);
    head.addEventListener("click", () => {
      const sign = head.ariaSort === "ascending" ? -1 : 1;
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = sign > 0 ? "ascending" : "descending";
      const numeric = head.classList.contains("n");
      const words = new Intl.Collator(undefined, { numeric: true });
      const key = (cell) => (numeric ? parseFloat(cell.dataset.key) : cell.textContent);
      // A cell without a number goes last in either direction.
      const order = (a, b) => (numeric ? isNaN(a) - isNaN(b) || sign * (a - b) || 0 : sign * words.compare(a, b));
      const keyed = rows.map((row) => [key(row.cells[column]), row]);
      table.tBodies[0].replaceChildren(...keyed.sort((a, b) => order(a[0], b[0])).map((pair) => pair[1]));
    });
  });
}
for (const box of document.querySelectorAll("input[type=search]")) {
  box.addEventListener("input", () => {
    const wanted = box.value.trim().toLowerCase();
    for (const row of box.parentNode.querySelectorAll(".sortable tbody tr")) {
      const words = [...row.querySelectorAll("td:not(.n)")].map((cell) => cell.textContent.toLowerCase());
      row.hidden = !words.some((text) => text.includes(wanted));
    }
  });
}
