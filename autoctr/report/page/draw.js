const narrow = matchMedia("(max-width: 600px)"); // as in style.css
const touch = matchMedia("(any-pointer: coarse)");

let isDrawnNarrow;

async function draw() {
  if (isDrawnNarrow === narrow.matches) return;
  isDrawnNarrow = narrow.matches;
  // Under a finger a drag must scroll the page, and a toolbar would stay on top of the data.
  const canZoom = !isDrawnNarrow && !touch.matches;
  const settings = {
    responsive: true,
    displaylogo: false,
    displayModeBar: canZoom && "hover",
    showAxisDragHandles: canZoom,
    // The buttons are listed because Plotly's own set has one that uploads the figure.
    modeBarButtons: [["toImage", "zoom2d", "pan2d", "autoScale2d", "resetScale2d"]],
  };
  delete document.body.dataset.drawn;
  for (const plot of document.querySelectorAll(".plot")) {
    const [data, wide] = JSON.parse(plot.nextElementSibling.textContent);
    const layout = isDrawnNarrow ? JSON.parse(plot.dataset.phone) : wide;
    await Plotly.newPlot(plot, data, { ...layout, dragmode: canZoom && "zoom" }, settings);
    await new Promise((resume) => setTimeout(resume)); // so that the page can be read meanwhile
  }
  document.body.dataset.drawn = "";
}

let drawing = draw();
// The delay lets a window that is only passing through a size settle.
narrow.addEventListener("change", () => setTimeout(() => (drawing = drawing.then(draw)), 500));

for (const button of document.querySelectorAll(".code button")) {
  button.hidden = !navigator.clipboard; // a page that is served over plain HTTP has none
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.nextElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
