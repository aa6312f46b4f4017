// The two kinds of chart, drawn by Chart.js.

import {HISTORY_SECONDS} from './feed.js';
import {duration, rate, tick} from './format.js';

const style = getComputedStyle(document.documentElement);
const color = name => style.getPropertyValue(`--${name}`).trim();

export const IN = color('in');
export const OUT = color('out');
export const WARM = [color('alarm'), color('warning'), '#ff9466', '#f78fd4', '#e6e07a', '#d9a7a0'];
export const COOL = ['#a78bfa', IN, OUT, '#7c9cff', '#5eead4', '#c4b5fd'];

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.color = color('muted');
Chart.defaults.font.family = style.fontFamily;
Chart.defaults.font.size = 0.75 * parseFloat(style.fontSize);
Chart.defaults.plugins.legend.display = false;

// A burst's size is told from the last few seconds, so that the bars hold still.
const BURST_SECONDS = 5;

function valueAxis(max) {
  return {
    beginAtZero: true,
    max,
    grid: {color: color('line'), drawBorder: false, drawTicks: false},
    ticks: {maxTicksLimit: 5, padding: 6, callback: value => tick(Math.abs(value))},
  };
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

// Lines over time, which runs in seconds up to 0, the newest sample.
export class TimeChart {
  constructor(canvas, unit, max) {
    const ago = seconds => seconds > -0.5 ? 'now' : `−${duration(Math.round(-seconds))}`;
    this.chart = new Chart(canvas, {
      type: 'line',
      options: {
        parsing: false,
        elements: {point: {radius: 0}, line: {borderWidth: 2, fill: 'origin'}},
        borderJoinStyle: 'round',
        interaction: {mode: 'index', intersect: false},
        scales: {
          x: {
            type: 'linear',
            max: 0,
            grid: {display: false, drawBorder: false, tickLength: 4},
            ticks: {callback: ago, maxRotation: 0, align: 'inner'},
          },
          y: valueAxis(max),
        },
        plugins: {tooltip: {callbacks: {
          title: ([item]) => ago(item.parsed.x),
          label: item => `${item.dataset.label}: ${rate(Math.abs(item.parsed.y))} ${unit}`,
        }}},
      },
    });
  }

  // Each line has a label, a hue, and a function that picks its value from a second's rates.
  // One that `hangs` is drawn downwards.
  show(history, lines) {
    const now = history.length > 0 ? history[history.length - 1].time : 0;
    const age = history.length > 0 ? now - history[0].time : 0;
    const axis = this.chart.options.scales.x;
    const span = Math.min(60 * Math.max(Math.ceil(age / 60 - 0.05), 1), HISTORY_SECONDS);

    axis.min = -span;
    axis.ticks.stepSize = span > 60 ? 60 : 30;
    this.chart.data.datasets = lines.map(({label, hue, pick, hangs}) => ({
      label,
      data: history.map(rates => ({x: rates.time - now, y: (hangs ? -1 : 1) * pick(rates)})),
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
    this.chart = new Chart(canvas, {
      type: 'bar',
      data: {datasets: [{backgroundColor: IN, borderRadius: 3}]},
      options: {
        scales: {
          x: {grid: {display: false, drawBorder: false}, ticks: {maxRotation: 0}},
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
