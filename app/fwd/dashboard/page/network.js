// The panels of what is built on the ports: interfaces, VRFs and routing tables.

import {fixed, rate} from './format.js';
import {growth} from './rates.js';
import {slowCause} from './traffic.js';
import {List, fill} from './widgets.js';

const MOST_ROWS = 24;

const DESCRIPTIONS = {
  bonds: bond => `bond, ${bond.mode}: ` +
    bond.members.map(member => `${member.port}\u00a0${member.state}`).join(', '),
  vlans: vlan => `VLAN ${vlan.id} on ${vlan.port}`,
  macvlans: macvlan => `macvlan on ${macvlan.lower}`,
};

function troubleOf(iface) {
  if (!iface.link) {
    return {health: 'bad', trouble: 'Down'};
  }
  const trouble = slowCause(iface) ||
    ((iface.members || []).some(member => member.state === 'down') ? 'A member is down' : '');
  return {health: trouble ? 'slow' : 'good', trouble};
}

const more = count => count > MOST_ROWS ? `and ${fixed(count - MOST_ROWS)} more` : '';

function rowsIn(element) {
  return new List(element.querySelector('ul'), 'entry', item => ({texts, health}) => {
    fill(item, texts);
    item.dataset.health = health;
  });
}

// fwd keeps no history of these, so their rates are from one answer to the next.
export function interfaces(element) {
  const list = rowsIn(element);
  let before = {time: NaN, all: new Map()};

  return stats => {
    const seconds = stats.uptime_seconds - before.time;
    const rows = Object.entries(DESCRIPTIONS).flatMap(([kind, describe]) => (stats[kind] || []).map(
      iface => {
        const earlier = before.all.get(iface.name);
        const kpps = field => earlier && seconds > 0 ?
          growth(earlier[field], iface[field]) / seconds / 1e3 : NaN;
        const {health, trouble} = troubleOf(iface);
        return {name: iface.name, iface, health, load: kpps('received') + kpps('sent'), texts: {
          figure: `${rate(kpps('received'))} in · ${rate(kpps('sent'))} out`,
          about: describe(iface) + (iface.vrf ? ` · VRF ${iface.vrf}` : ''),
          trouble,
        }};
      }));

    before = {time: stats.uptime_seconds, all: new Map(rows.map(row => [row.name, row.iface]))};
    if (rows.length > MOST_ROWS) {
      rows.sort((a, b) => (a.health === 'good') - (b.health === 'good') || b.load - a.load);
    }
    element.hidden = rows.length === 0;
    fill(element, {more: more(rows.length)});
    list.show(rows.slice(0, MOST_ROWS));
  };
}

export function routingTables(element) {
  const list = rowsIn(element);

  return ({vrfs = [], tables: {others = [], ip_rules: rules}}) => {
    const routesOf = table => table ? `${fixed(table.ipv4)} IPv4 · ${fixed(table.ipv6)} IPv6` : '';
    const loading = table => table && !table.loaded ? 'Still being read' : '';
    const row = (name, table, about, isUp) => ({name,
      health: !isUp ? 'bad' : loading(table) ? 'slow' : 'good',
      texts: {figure: routesOf(table), about, trouble: isUp ? loading(table) : 'Down'}});
    const rows = [
      ...vrfs.map(vrf => row(`VRF ${vrf.name}`, others.find(table => table.table === vrf.table),
        [`table ${vrf.table}`, ...vrf.interfaces.slice(0, MOST_ROWS)].join(', '), vrf.link)),
      ...others.filter(table => !vrfs.some(vrf => vrf.table === table.table))
        .map(table => row(`table ${table.table}`, table, '', true)),
    ];

    element.hidden = rows.length === 0;
    fill(element, {more: [more(rows.length),
      rules && `ip rules: ${fixed(rules.ipv4)} IPv4, ${fixed(rules.ipv6)} IPv6`]
      .filter(Boolean).join(' · ')});
    list.show(rows.slice(0, MOST_ROWS));
  };
}
