// The panel of drops, and that of punts. panels.js tells what a panel is.

import {TimeChart} from './charts.js';
import {nthHue} from './colors.js';
import {compact, fixed} from './format.js';
import {latest, sum} from './rates.js';
import {List, canvasOf, fill} from './widgets.js';

const LEAST_ROWS = 2;
const RECENT_SECONDS = 5; // for which a reason keeps its row after its last packet
const FIRST_HUE = {drops: 50, punts: 250};

// The ports on which a reason counts now, or else those on which it has counted.
function byPort(reason, kind, stats, history) {
  const now = port => latest(history, rates => rates.ports.get(port.name)[kind].get(reason.name));
  const [pick, format] = reason.now > 0 ? [now, value => `${fixed(value)}/s`] :
    [port => port[kind][reason.name], compact];

  return stats.ports.filter(port => pick(port) > 0).sort((a, b) => pick(b) - pick(a))
    .map(port => `${port.name}\u00a0${format(pick(port))}`).join(' · ');
}

// Each reason that counts now has a row, the busiest first. The others are only listed.
export function reasons(element, kind) {
  const chart = new TimeChart(canvasOf(element), 'packets/s');
  const rows = new List(element.querySelector('.reasons'), 'reason', item => (reason, ports) => {
    fill(item, {rate: fixed(reason.now), total: compact(reason.count), meaning: reason.meaning,
      ports: ports(reason)});
    item.style.setProperty('--mark', reason.hue);
  });
  const quiet = new List(element.querySelector('.earlier'), 'earlier', item => (reason, ports) => {
    fill(item, {total: compact(reason.count)});
    item.title = `${reason.meaning}: ${ports(reason)}`;
    item.style.setProperty('--mark', reason.hue);
  });

  return (stats, history, meanings) => {
    const seen = Object.entries(stats.totals[kind]).map(([name, count], number) => {
      const pick = rates => rates[kind].get(name) || 0;
      return {name, label: name, count, pick, meaning: meanings[kind][name] || '',
        hue: nthHue(number, FIRST_HUE[kind]), now: latest(history, pick),
        recent: sum(history.slice(-RECENT_SECONDS).map(pick)), charted: sum(history.map(pick))};
    }).filter(reason => reason.count > 0).sort((a, b) =>
      b.now - a.now || b.recent - a.recent || b.charted - a.charted || b.count - a.count);
    const count = Math.max(seen.filter(reason => reason.recent > 0).length, LEAST_ROWS);
    const ports = reason => byPort(reason, kind, stats, history);

    rows.show(seen.slice(0, count), ports);
    quiet.show(seen.slice(count), ports);
    chart.show(history, seen.filter(reason => reason.charted > 0));
  };
}
