import {HAS_CHARTS} from './charts.js';
import {Feed, Refusal} from './feed.js';
import {PANELS} from './panels.js';
import {fill} from './widgets.js';

const PERIOD_MS = 1000;
const SERVICE_UNAVAILABLE = 503;

const feed = new Feed();
const panels = Object.entries(PANELS).map(([id, panel]) => panel(document.getElementById(id)));
let answeredAt = null;

function troubleOf(error) {
  if (!(error instanceof Refusal)) {
    return {state: 'unreachable', text: 'fwd is unreachable.'};
  }
  return error.status === SERVICE_UNAVAILABLE ?
    {state: 'busy', text: 'fwd answers, but is too busy to read its counters.'} :
    {state: 'failing', text: `The answer has HTTP status ${error.status}.`};
}

function showState({state, text}) {
  const outage = document.getElementById('outage');

  document.body.dataset.state = state;
  document.title = `fwd on ${location.host}: ${state}`;
  fill(document.getElementById('masthead'), {state});
  outage.hidden = state === 'live';
  outage.textContent = outage.hidden ? '' : `${text} ` + (answeredAt === null ? '' :
    `The figures below are from ${answeredAt.toLocaleString()}. `) + 'Still trying.';
}

async function refresh() {
  const trouble = await feed.update().then(() => null, troubleOf);

  setTimeout(refresh, PERIOD_MS);
  showState(trouble || {state: 'live'});
  if (trouble === null) {
    answeredAt = new Date();
    panels.forEach(show => show(feed.stats, feed.history, feed.meanings));
  }
}

document.body.classList.toggle('chartless', !HAS_CHARTS);
refresh();
