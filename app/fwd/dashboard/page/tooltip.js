// One tooltip for all charts. Chart.js would draw it inside the canvas, where few rows fit.

const MARGIN = 12;
const element = document.getElementById('tooltip');
let owner = null;

function line(text, hue) {
  const row = document.createElement('p');
  row.textContent = text;
  if (hue) {
    row.className = 'name';
    row.style.setProperty('--mark', hue);
  }
  return row;
}

const within = (value, most) => Math.max(Math.min(value, most - MARGIN), MARGIN);

// Chart.js's `external` callback.
export function showTooltip({chart, tooltip}) {
  if (tooltip.opacity === 0 || !tooltip.body) {
    element.hidden = element.hidden || owner === chart;
    return;
  }
  owner = chart;
  element.hidden = false;
  element.replaceChildren(line(tooltip.title.join(' ')), ...tooltip.body.map((row, index) => line(
    row.lines.join(' '), tooltip.dataPoints[index].dataset.borderColor)));

  const canvas = chart.canvas.getBoundingClientRect();
  const {clientWidth, clientHeight} = document.documentElement;
  element.style.left = '0';
  const {width, height} = element.getBoundingClientRect();
  const x = canvas.left + tooltip.caretX;
  const left = x > clientWidth / 2 ? x - width - MARGIN : x + MARGIN;
  element.style.left = `${within(left, clientWidth - width)}px`;
  element.style.top = `${within(canvas.top, clientHeight - height)}px`;
}

addEventListener('scroll', () => {
  element.hidden = true;
});
