// Opens one run for the first time, and steps back from its end. Times are up to the next frame.

const { execFileSync } = require("node:child_process");
const { chromium } = require("playwright-core");

const [url, run, rounds] = process.argv.slice(2);

/** @returns {Promise<number>} */
function stepBack() {
  const start = performance.now();
  return new Promise((done) => {
    const observer = new MutationObserver(() => {
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
    });
    observer.observe(document.body, { childList: true, subtree: true });
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft", bubbles: true }));
  });
}

(async () => {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage();
  await page.goto(url);
  const start = performance.now();
  await page.goto(`${url.replace("/?", `/runs/${run}?`)}&step=last`);
  await page.evaluate(() => new Promise(requestAnimationFrame));
  const [open, steps] = [performance.now() - start, /** @type {number[]} */ ([])];
  while (steps.length < Math.min(120, Number(rounds) * 4)) steps.push(await page.evaluate(stepBack));
  steps.sort((a, b) => a - b);
  console.log(`| ${rounds} | ${[open, steps[steps.length >> 1], steps[steps.length - 1]].map(Math.round).join(" | ")} |`);
  await browser.close();
})();
