// The buttons are listed because Plotly's own set has one that uploads the figure.
const settings = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "autoScale2d", "resetScale2d"]],
};

(async () => {
  for (const plot of document.querySelectorAll(".plot")) {
    const [data, layout] = JSON.parse(plot.nextElementSibling.textContent);
    await Plotly.newPlot(plot, data, layout, settings);
    await new Promise((resume) => setTimeout(resume)); // so that the page can be read meanwhile
  }
  document.body.dataset.drawn = "";
})();
