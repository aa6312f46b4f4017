// The two kinds of chart, drawn by Chart.js. Without that library they draw nothing.

import {ALARM, IN, color} from './colors.js';
import {HISTORY_SECONDS} from './feed.js';
import {duration, rate, tick} from './format.js';
import {showTooltip} from './tooltip.js';

export const HAS_CHARTS = typeof Chart !== 'undefined';

// A burst's size is told from the last few seconds, so that the bars hold still.
const BURST_SECONDS = 5;

const style = getComputedStyle(document.documentElement);
const fontSize = () => 0.75 * parseFloat(style.fontSize);

if (HAS_CHARTS) {
  Chart.defaults.animation = false;
  Chart.defaults.maintainAspectRatio = false;
  Chart.defaults.color = color('muted');
  Chart.defaults.font.family = style.fontFamily;
  Chart.defaults.font.size = fontSize();
  Chart.defaults.plugins.legend.display = false;
  Chart.defaults.plugins.tooltip.enabled = false;
  Chart.defaults.plugins.tooltip.external = showTooltip;
}

function valueAxis(max) {
  return {
    beginAtZero: true,
    max,
    grid: {color: color('line'), drawBorder: false, drawTicks: false},
    ticks: {maxTicksLimit: 5, padding: 6, callback: value => tick(Math.abs(value))},
  };
}

// The outer labels lie wholly inside the axis, so each needs the room of one and a half.
function spaceTimeLabels(axis) {
  const room = Math.max(Math.floor((axis.chart.width - 6 * fontSize()) / (9 * fontSize())), 1);
  const span = -axis.min;
  const step = [15, 30, 60, 120, span].find(one => span % one === 0 && span / one <= room);

  axis.ticks = Array.from({length: span / step + 1}, (_, index) => ({value: index * step - span}));
}

// From the chart's edge, which is its bottom for a line that hangs, towards zero.
function fading(hue, hangs) {
  return ({chart: {ctx, chartArea, scales}}) => {
    if (!chartArea) {
      return hue;
    }
    const gradient = ctx.createLinearGradient(
      0, hangs ? chartArea.bottom : chartArea.top, 0, scales.y.getPixelForValue(0) || 0);
    gradient.addColorStop(0, `${hue}59`);
    gradient.addColorStop(1, `${hue}0a`);
    return gradient;
  };
}

// A band over each time in which fwd took no samples.
const STALL_BANDS = {
  id: 'stalls',
  beforeDatasetsDraw({ctx, chartArea, scales, data}) {
    ctx.save();
    ctx.fillStyle = `${ALARM}40`;
    for (const stall of data.stalls || []) {
      const [from, to] = stall.map(x => Math.max(scales.x.getPixelForValue(x), chartArea.left));
      ctx.fillRect(from, chartArea.top, to - from, chartArea.height);
    }
    ctx.restore();
  },
};

// Lines over time, which runs in seconds up to 0, the newest sample.
export class TimeChart {
  constructor(canvas, unit, max) {
    const ago = seconds => seconds > -0.5 ? 'now' : `−${duration(Math.round(-seconds))}`;
    this.chart = HAS_CHARTS && new Chart(canvas, {
      type: 'line',
      plugins: [STALL_BANDS],
      options: {
        parsing: false,
        elements: {point: {radius: 0}, line: {borderWidth: 2, fill: 'origin'}},
        borderJoinStyle: 'round',
        interaction: {mode: 'index', intersect: false},
        scales: {
          x: {
            type: 'linear',
            min: -60,
            max: 0,
            afterBuildTicks: spaceTimeLabels,
            grid: {display: false, drawBorder: false, tickLength: 4},
            ticks: {callback: ago, maxRotation: 0, autoSkip: false, align: 'inner'},
          },
          y: valueAxis(max),
        },
        plugins: {tooltip: {callbacks: {
          title: ([item]) => item ? ago(item.parsed.x) : '',
          label: item => `${item.dataset.label}: ${rate(Math.abs(item.parsed.y))} ${unit}`,
        }}},
      },
    });
  }

  // Each line has a label, a hue, and a function that picks its value from a second's rates.
  // One that `hangs` is drawn downwards. A line breaks off at a stall.
  show(history, lines) {
    if (!this.chart) {
      return;
    }
    const now = history.length > 0 ? history.at(-1).time : 0;
    const age = history.length > 0 ? now - history[0].time : 0;
    const points = pick => history.flatMap(rates => [
      ...rates.isStall ? [{x: rates.time - now - rates.seconds / 2, y: NaN}] : [],
      {x: rates.time - now, y: pick(rates)}]);

    this.chart.options.scales.x.min =
      age < 33 ? -30 : -Math.min(60 * Math.ceil(age / 60 - 0.05), HISTORY_SECONDS);
    this.chart.data.stalls = history.filter(rates => rates.isStall)
      .map(rates => [rates.time - now - rates.seconds, rates.time - now]);
    this.chart.data.datasets = lines.map(({label, hue, pick, hangs}) => ({
      label,
      data: points(rates => (hangs ? -1 : 1) * pick(rates)),
      borderColor: hue,
      backgroundColor: fading(hue, hangs),
    }));
    this.scaleEvenly(lines.some(line => line.hangs));
    this.chart.update();
  }

  // Keeps zero in the middle of a chart that has both directions.
  scaleEvenly(mirrored) {
    const peak = this.chart.data.datasets.flatMap(line => line.data)
      .reduce((most, {y}) => Math.max(most, Math.abs(y) || 0), 0) || 1;
    Object.assign(this.chart.options.scales.y,
      {suggestedMax: peak, suggestedMin: mirrored ? -peak : 0});
  }
}

export class BurstChart {
  constructor(canvas) {
    this.chart = HAS_CHARTS && new Chart(canvas, {
      type: 'bar',
      data: {datasets: [{backgroundColor: IN, borderRadius: 3}]},
      options: {
        scales: {
          x: {
            grid: {display: false, drawBorder: false},
            ticks: {maxRotation: 0, autoSkipPadding: 8},
          },
          y: valueAxis(100),
        },
        plugins: {tooltip: {callbacks: {
          title: ([item]) => `${item.label} to ${2 * item.label - 1} packets`,
          label: item => `${rate(item.parsed.y)}% of bursts`,
        }}},
      },
    });
  }

  show(history) {
    const counts = [];
    let total = 0;

    if (!this.chart) {
      return;
    }
    for (const {bursts} of history.slice(-BURST_SECONDS)) {
      bursts.forEach((count, size) => {
        counts[size] = (counts[size] || 0) + count;
        total += count;
      });
    }
    this.chart.data.labels = counts.map((_, size) => String(2 ** size));
    this.chart.data.datasets[0].data = counts.map(count => 100 * count / total || 0);
    this.chart.update();
  }
}
