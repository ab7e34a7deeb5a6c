const box = document.querySelector(".cg-search");
const rows = [...document.querySelectorAll(".cg-libraries tbody tr")];
const count = document.querySelector(".cg-matches");
if (box) {
  box.hidden = false;
  box.addEventListener("input", () => {
    const words = box.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    count.textContent = box.value ? `${rows.filter((row) => !row.hidden).length} of ${rows.length}` : "";
  });
}
