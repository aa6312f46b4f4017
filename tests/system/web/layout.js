// Returns a line for each text that is cut, or lies over another, as the browser has laid it out.

function textBoxes() {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const boxes = [];

  while (walker.nextNode()) {
    const node = walker.currentNode;
    const range = document.createRange();

    range.selectNodeContents(node);
    if (node.data.trim() !== '' && node.parentElement.checkVisibility()) {
      boxes.push(...[...range.getClientRects()].filter(rect => rect.width > 0)
        .map(rect => ({text: node.data.trim(), node, rect})));
    }
  }
  return boxes;
}

function labelBoxes(canvas) {
  const chart = Chart.getChart(canvas);
  const {left, top} = canvas.getBoundingClientRect();

  chart.draw();
  return Object.values(chart.scales).flatMap(axis => axis._labelItems.map(item => {
    chart.ctx.font = item.font.string;
    const {width} = chart.ctx.measureText(item.label);
    const shift = {left: 0, center: width / 2, right: width}[item.textAlign];
    const [x, y] = item.translation;
    return {text: item.label, node: canvas, isLabel: true, rect: new DOMRect(
      left + x - shift, top + y + item.textOffset - item.font.size / 2, width, item.font.size)};
  }));
}

function isCut({node, rect, isLabel}) {
  for (let outer = isLabel ? node : node.parentElement; outer; outer = outer.parentElement) {
    const box = outer.getBoundingClientRect();
    const clips = outer.matches('html, .card, canvas') ||
      getComputedStyle(outer).overflow !== 'visible';

    if (clips && (rect.left < box.left - 1 || rect.right > box.right + 1 ||
      rect.top < box.top - 1 || rect.bottom > box.bottom + 1)) {
      return true;
    }
  }
  return false;
}

// Two figures on one line need a gap, or they read as one number.
function collide(one, other) {
  const [a, b] = [one.rect, other.rect];
  const gap = /\d$/.test(a.left < b.left ? one.text : other.text) &&
    /^[\d−]/.test(a.left < b.left ? other.text : one.text) ? 4 : -1;

  return (one.node !== other.node || one.isLabel) &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > Math.min(a.height, b.height) / 4 &&
    Math.max(a.left, b.left) - Math.min(a.right, b.right) < gap;
}

window.layoutFaults = () => {
  const canvases = [...document.querySelectorAll('canvas')].filter(one => one.checkVisibility());
  const boxes = [...textBoxes(), ...canvases.flatMap(labelBoxes)];

  return [
    ...boxes.filter(isCut).map(box => `cut: ${box.text}`),
    ...boxes.flatMap((one, index) => boxes.slice(0, index).filter(other => collide(one, other))
      .map(other => `overlap: ${other.text} | ${one.text}`)),
  ];
};
