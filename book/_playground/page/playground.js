// Puts the page together, in full or as the front page's compact race.

import { allControls, oneSlider } from "./controls.js";
import { button, element, setText } from "./elements.js";
import { KINDS, panel } from "./panels.js";
import { Player } from "./player.js";
import { readAddress, SIDES, toPlan, writeAddress } from "./settings.js";
import { storyPicker } from "./stories.js";
import { advice, colours, counted } from "./words.js";

/** @import { Scene } from "./drawings.js" */
/** @import { Settings, Story } from "./settings.js" */

/** With reduced motion, a running race is a series of stills this far apart. */
const STILL_MS = 2500;
/** Browsers refuse a page that rewrites its address too often. */
const ADDRESS_MS = 350;
const INVITATION =
  "Two copies of a 150-weight Transformer train here, in your browser. " +
  "They start at the paper's learning rates. Move the slider: can SGD catch up?";

class Playground {
  /** @type {Scene | null} What is on the screen. */
  scene = null;
  /** @type {Scene | null} The last race that got far enough to compare with. */
  before = null;
  drawnAt = -Infinity;
  addressTimer = 0;

  /**
   * @param {HTMLElement} root
   * @param {Player} player Already racing with `settings`.
   * @param {{compact: boolean, stories: Story[], settings: Settings, note: string}} opening
   */
  constructor(root, player, { compact, stories, settings, note }) {
    this.root = root;
    this.compact = compact;
    this.settings = settings;
    this.note = note;
    this.player = player;
    this.panels = (this.compact ? ["loss"] : Object.keys(KINDS)).map(panel);
    this.controls = (this.compact ? oneSlider : allControls)((changes) => this.change(changes));
    this.stories = storyPicker(stories, (chosen) => {
      this.player.playing = true;
      this.change(chosen);
    });
    this.play = button("Pause", () => this.toggle());
    this.play.className = "play";
    this.step = button("Step", () => this.player.step());
    this.count = element("span", { class: "count" });
    this.message = element("p", { class: "message", role: "status" });
    this.link = element("a", {}, "Open in the playground");
    this.arrange();

    const redraw = () => this.draw();
    const sizes = new ResizeObserver(() => requestAnimationFrame(redraw));
    for (const { canvas } of this.panels) sizes.observe(canvas);
    new MutationObserver(redraw).observe(document.documentElement, {
      attributeFilter: ["data-theme"],
    });
    this.showSettings();
    player.onChange = () => this.update();
    this.update();
  }

  arrange() {
    const { root, compact } = this;
    const [loss, ...others] = this.panels.map(({ node }) => node);
    const restart = button("Restart", () => this.restart());
    const enlarge = button("Full screen", () =>
      document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen(),
    );
    enlarge.className = "enlarge";
    enlarge.hidden = !document.fullscreenEnabled;
    root.addEventListener("fullscreenchange", () => {
      enlarge.textContent = document.fullscreenElement ? "Leave full screen" : "Full screen";
    });
    const transport = compact
      ? [this.play, this.count, this.link]
      : [this.play, this.step, restart, this.count, enlarge];
    loss.append(this.message, element("div", { class: "transport" }, ...transport));
    if (compact) loss.insertBefore(this.controls.node, this.message);
    const parts = compact
      ? [element("p", {}, INVITATION), loss]
      : [this.stories.node, loss, this.controls.node, ...others];
    root.replaceChildren(element("div", { class: "board" }, ...parts));
  }

  toggle() {
    const playing = !this.player.running;
    if (this.player.finished) this.restart();
    this.player.play(playing);
  }

  /** @param {Settings} changes */
  change(changes) {
    const { scene } = this;
    if (scene && scene.step >= scene.plan.steps / 5) this.before = scene;
    this.settings = { ...this.settings, ...changes };
    this.note = "";
    this.restart();
    if (this.compact) return;
    clearTimeout(this.addressTimer);
    const address = writeAddress(this.settings);
    this.addressTimer = setTimeout(() => history.replaceState(null, "", address), ADDRESS_MS);
  }

  showSettings() {
    const watched = this.stories.show(this.settings);
    for (const { name, node } of this.panels) node.classList.toggle("watched", name === watched);
    this.controls.show(this.settings);
    this.link.href = this.root.dataset.page + writeAddress(this.settings);
  }

  restart() {
    this.showSettings();
    this.drawnAt = -Infinity;
    this.player.start(toPlan(this.settings));
  }

  /**
   * The earlier curve of each side whose recipe has changed, if nothing shared has.
   * @param {Scene["plan"]} plan
   */
  earlier(plan) {
    const { before } = this;
    /** @type {(a: object, b: object) => boolean} */
    const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
    if (!before || !same({ ...before.plan, sides: 0 }, { ...plan, sides: 0 })) return [];
    return before.sides
      .map(({ curve }, i) => ({ curve, colour: before.colours[i] }))
      .filter((_, i) => !same(before.plan.sides[i], plan.sides[i]));
  }

  update() {
    const { report, running, finished } = this.player;
    setText(this.play, finished ? "Replay" : running ? "Pause" : "Play");
    this.step.ariaDisabled = String(finished);
    const settled = this.player.settled && !running;
    this.root.dataset.state = !settled ? "working" : finished ? "finished" : "paused";
    if (!report) return;
    const still = matchMedia("(prefers-reduced-motion: reduce)").matches;
    if (still && running && performance.now() < this.drawnAt + STILL_MS) return;
    this.drawnAt = performance.now();
    const tints = colours(report.plan.sides.map(({ optimizer }) => optimizer));
    this.scene = { ...report, colours: tints, earlier: this.earlier(report.plan) };
    setText(this.count, `Step ${counted(report.step)} of ${counted(report.plan.steps)}`);
    setText(this.message, `${this.note} ${advice(report)}`.trim());
    this.draw();
  }

  draw() {
    if (this.scene) for (const { show } of this.panels) show(this.scene);
  }
}

/**
 * Runs in the page's head, so that training starts while the rest loads. The still is replaced as
 * soon as it has been parsed, and comes back if no worker can train.
 * @param {string} workerSource Chromium starts no worker from a file: address, but will from a Blob.
 */
export function main(workerSource) {
  /** @type {{compact: boolean, stories: Story[]}} */
  const { compact, stories } = JSON.parse(document.currentScript?.dataset.playground ?? "");
  const source = URL.createObjectURL(new Blob([workerSource], { type: "text/javascript" }));
  const workers = SIDES.map(() => new Worker(source));
  const failed = new Promise((resolve) => {
    for (const worker of workers) worker.addEventListener("error", resolve);
  });
  const { settings, note } = readAddress(compact ? "" : location.search, stories);
  const player = new Player(workers, !compact);
  player.start(toPlan(settings));

  addEventListener("playground-parsed", async () => {
    const root = /** @type {HTMLElement} */ (document.querySelector(".playground"));
    const still = [...root.childNodes];
    new Playground(root, player, { compact, stories, settings, note });
    await failed;
    const reason = "Training could not run in this browser, so here is a still.";
    root.replaceChildren(element("p", { class: "message", role: "alert" }, reason), ...still);
  });
}
