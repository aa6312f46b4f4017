// The panels of the firewall, of flows and of top talkers. panels.js tells what a panel is.

import {TimeChart} from './charts.js';
import {IN, OUT} from './colors.js';
import {bytes, compact, fixed, rate} from './format.js';
import {latest} from './rates.js';
import {List, canvasOf, fill} from './widgets.js';

const BUSIEST_ROWS = 6;
const TALKER_ROWS = 5;

// One of the firewall's rankings, which is hidden while no rule could be in it. `describe` gives a
// rule's total and cause.
function rules(element, ranking, describe, about) {
  const list = new List(element.querySelector('ul'), 'rule', item => rule =>
    fill(item, {rate: fixed(rule.rate), ...describe(rule)}));
  return ({firewall}) => {
    const {shown, candidates} = ranking(firewall);
    element.hidden = shown.length === 0 && candidates === 0;
    fill(element, {about: about(firewall)});
    list.show(shown);
  };
}

export function busiestRules(element) {
  return rules(element,
    firewall => ({shown: firewall.busiest.slice(0, BUSIEST_ROWS), candidates: firewall.rules}),
    rule => ({total: compact(rule.packets)}),
    firewall => `rules: ${fixed(firewall.rules)} · set elements: ${fixed(firewall.elements)} · ` +
      bytes(firewall.bytes));
}

export function puntingRules(element) {
  return rules(element, firewall => ({shown: firewall.punting, candidates: firewall.slow_rules}),
    rule => ({total: compact(rule.punted), cause: rule.cause ? `because ${rule.cause}` : ''}),
    firewall => `rules that only Linux can run: ${fixed(firewall.slow_rules)}`);
}

export function flowCard(element) {
  const chart = new TimeChart(canvasOf(element), 'flows/s');
  const added = rates => rates.flows.added;
  const removed = rates => rates.flows.removed;
  return ({flows}, history) => {
    element.hidden = !flows.tracking;
    fill(element, {
      ipv4: fixed(flows.ipv4),
      ipv6: fixed(flows.ipv6),
      added: fixed(latest(history, added)),
      removed: fixed(latest(history, removed)),
      memory: bytes(flows.bytes),
    });
    chart.show(history, [
      {label: 'added', hue: IN, pick: added},
      {label: 'removed', hue: OUT, pick: removed, hangs: true},
    ]);
  };
}

function talkerRow(item) {
  return talker => {
    fill(item, {
      rate: rate(talker.packets_per_second / 1e3),
      share: `${fixed(100 * talker.share)}%`,
      dropped: talker.dropped_share >= 0.1 ? `${fixed(100 * talker.dropped_share)}% dropped` : '',
    });
    item.title = `${rate(talker.bits_per_second / 1e6)} Mbit/s`;
    item.style.setProperty('--share', `${100 * talker.share}%`);
  };
}

export function talkers(element) {
  const lists = [...element.querySelectorAll('ul')].map(
    list => [list.dataset.ranking, new List(list, 'talker', talkerRow)]);
  return stats => {
    element.hidden = !stats.talkers;
    if (stats.talkers) {
      fill(element, {about: `kpps · from ${fixed(stats.talkers.samples)} samples in ` +
        `${fixed(stats.talkers.seconds)} s`});
      lists.forEach(([ranking, list]) => list.show(stats.talkers[ranking].slice(0, TALKER_ROWS)));
    }
  };
}
