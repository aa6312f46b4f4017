// The panels of all traffic, of each port and of each service. panels.js tells what a panel is.

import {TimeChart} from './charts.js';
import {IN, OUT} from './colors.js';
import {duration, fixed, rate} from './format.js';
import {latest, sum} from './rates.js';
import {List, canvasOf, fill} from './widgets.js';

const STATES = {no_link: 'No link', down: 'Set down', gone: 'Its twin is gone: restart fwd'};

// These two return a function that picks a figure from a second's rates.
const ofOne = (kind, name, field) => rates => (rates[kind].get(name) || {[field]: NaN})[field];
const ofAllPorts = field => rates => sum([...rates.ports.values()].map(port => port[field]));

function inAndOut(pickIn, pickOut) {
  return [
    {label: 'in', hue: IN, pick: pickIn},
    {label: 'out', hue: OUT, pick: pickOut, hangs: true},
  ];
}

// Why an interface's transit goes through Linux, or nothing.
export function slowCause(iface) {
  const cause = iface.slow_path.ipv4 || iface.slow_path.ipv6 || iface.slow_egress;
  return cause ? `Slow path: ${cause}` : '';
}

function lastStall(history) {
  const stall = history.filter(rates => rates.isStall).at(-1);
  return stall ? `fwd stalled for ${duration(Math.round(stall.seconds))}, until ` +
    `${duration(history.at(-1).time - stall.time)} ago: the red band has no samples` : '';
}

export function total(element) {
  const chart = new TimeChart(canvasOf(element), 'kpps');
  return (stats, history) => {
    const now = field => latest(history, ofAllPorts(field));
    const down = stats.ports.filter(port => !port.link).map(port => port.name);
    const sent = rate(now('sent'));

    fill(element, {
      sent,
      received: rate(now('received')),
      mbits: rate(now('mbitsOut')),
      dropped: fixed(now('dropped')),
      missed: fixed(now('missed')),
      punted: fixed(now('punted')),
      diagnosis: stats.diagnosis.text,
      down: down.length > 0 ? `Down: ${down.join(', ')}` : '',
      notices: stats.notices.join('\n'),
      stall: lastStall(history),
    });
    element.style.setProperty('--digits', sent.length);
    element.dataset.limit = stats.diagnosis.limit;
    chart.show(history, [
      {label: 'out', hue: OUT, pick: ofAllPorts('sent')},
      {label: 'in', hue: IN, pick: ofAllPorts('received')},
    ]);
  };
}

function portCard(element) {
  const chart = new TimeChart(canvasOf(element), 'kpps');
  return (port, history) => {
    const pick = field => ofOne('ports', port.name, field);
    const now = field => latest(history, pick(field));
    const slow = port.link ? slowCause(port) : '';

    fill(element, {
      about: [port.driver, ...port.state === 'gone' ? [] : [`MTU ${port.mtu}`],
        ...port.bond ? [`in ${port.bond}`] : [], ...port.vrf ? [`VRF ${port.vrf}`] : []]
        .join(' · '),
      fault: STATES[port.state] || (port.loss ? `Losing packets: ${port.loss}` : ''),
      slow,
      received: rate(now('received')),
      sent: rate(now('sent')),
      mbitsIn: rate(now('mbitsIn')),
      mbitsOut: rate(now('mbitsOut')),
      missed: fixed(now('missed')),
      dropped: fixed(now('dropped')),
      punted: fixed(now('punted')),
    });
    element.querySelector('h2').title = `${port.device}, ${port.mac}`;
    element.dataset.health = !port.link || port.loss ? 'bad' : slow ? 'slow' : 'good';
    chart.show(history, inAndOut(pick('received'), pick('sent')));
  };
}

export function ports(element) {
  const list = new List(element, 'port', portCard);
  return (stats, history) => list.show(stats.ports, history);
}

function serviceCard(element) {
  const chart = new TimeChart(canvasOf(element), 'Mbit/s');
  return (service, history) => {
    const pick = field => ofOne('services', service.name, field);
    const now = field => latest(history, pick(field));
    fill(element, {
      about: `${service.protocol.toUpperCase()} ${service.type} · ${service.listen.join(', ')}`,
      mbitsIn: rate(now('mbitsIn')),
      mbitsOut: rate(now('mbitsOut')),
      connections: fixed(service.connections),
      bytesPerRead: fixed(now('bytesPerRead')),
      locksPerRead: fixed(now('locksPerRead'), 2),
    });
    chart.show(history, inAndOut(pick('mbitsIn'), pick('mbitsOut')));
  };
}

export function services(element) {
  const list = new List(element, 'service', serviceCard);
  return (stats, history) => list.show(stats.services || [], history);
}
