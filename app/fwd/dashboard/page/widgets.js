// All that reaches the document goes through here, and only ever as text.

export const canvasOf = element => element.querySelector('canvas');

// Sets each element that has data-field="KEY" to texts[KEY].
export function fill(element, texts) {
  for (const [field, text] of Object.entries(texts)) {
    const target = element.querySelector(`[data-field="${field}"]`);
    if (target.textContent !== String(text)) {
      target.textContent = text;
    }
  }
}

// Keeps one copy of a template for each of a changing list of named items.
export class List {
  // `prepare` is given each new element, and returns the function that shows an item in it.
  constructor(container, templateId, prepare) {
    this.container = container;
    this.template = document.getElementById(templateId).content.firstElementChild;
    this.prepare = prepare;
    this.entries = new Map();
  }

  show(items, ...context) {
    const names = new Set(items.map(item => item.name));

    for (const [name, {element}] of this.entries) {
      if (!names.has(name)) {
        element.querySelectorAll('canvas').forEach(
          canvas => window.Chart && Chart.getChart(canvas).destroy());
        element.remove();
        this.entries.delete(name);
      }
    }
    items.forEach((item, index) => {
      const {element, show} = this.entries.get(item.name) || this.add(item.name);
      if (this.container.children[index] !== element) {
        this.container.insertBefore(element, this.container.children[index]);
      }
      show(item, ...context);
    });
  }

  add(name) {
    const element = this.container.appendChild(document.importNode(this.template, true));
    fill(element, {name});
    this.entries.set(name, {element, show: this.prepare(element)});
    return this.entries.get(name);
  }
}
