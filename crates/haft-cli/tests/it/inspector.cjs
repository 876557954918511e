// One scenario in headless Chromium, against a running inspector.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { existsSync, readFileSync } = require("node:fs");
const { chromium } = require("playwright-core");

const [scenario, url, haft] = process.argv.slice(2);
const sees = (place, text) => place.getByText(text).first().waitFor();

async function openLesson(page) {
  await page.getByRole("link", { name: "Lesson:" }).click();
  await sees(page.locator("#step"), "step 1 of");
}

const scenarios = {
  async runs_are_listed_live_and_searched(page) {
    await sees(page, "scripted");
    for (const prompt of ["Find the kettle", "Find the toaster"]) execFileSync(haft, ["run", prompt], { stdio: "ignore" });
    await sees(page, "Find the toaster");
    await page.keyboard.press("/");
    await page.keyboard.type("KETTLE");
    await page.getByText("Find the toaster").waitFor({ state: "detached" });
    await page.getByRole("link", { name: "Find the kettle" }).click();
    await sees(page.locator(".diagram"), "All done.");
  },

  async a_flow_is_stepped_through_by_keyboard(page) {
    await openLesson(page);
    const step = page.locator("#step");
    for (const text of ['"input_schema"', '"tool_use"', '"started_at"', "Adds message 3 to the history"]) {
      await page.keyboard.press("ArrowRight");
      await sees(step, text);
    }
    await page.keyboard.press("ArrowLeft");
    await sees(step, "step 4 of");
    await page.keyboard.press("End");
    await sees(step, "I have refunded");
    await page.locator(".reply .chip", { hasText: "check_stock" }).press("Enter");
    assert.match(await page.locator(".results .selected").innerText(), /in_stock/);
    for (const text of ["began during the stream", "from the cache", "waiting for approval", "405 in"]) await sees(page.locator(".timeline"), text);
  },

  async a_pasted_conversation_has_its_findings_in_place(page) {
    const conversation = [{ role: "user", parts: [{ text: "Hi" }] }, { role: "model", parts: [{ functionCall: { name: "f", args: {} } }] }];
    await page.getByText("Paste a conversation").click();
    await page.getByRole("textbox").fill("{");
    await page.getByRole("button", { name: "Open" }).click();
    await sees(page.getByRole("alert"), "not valid JSON");
    await page.evaluate((json) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([json], "request.json"));
      document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }, JSON.stringify(conversation));
    await sees(page, "dialect gemini");
    await sees(page.locator(".reply"), "call-without-result");
    await page.keyboard.press("End");
    await sees(page.locator("#step"), "repair the history");
  },

  async a_fault_is_guessed_before_it_is_explained(page) {
    await openLesson(page);
    const panel = page.locator("#injection");
    await panel.getByRole("combobox").selectOption({ label: "The model calls an unknown tool" });
    await panel.getByRole("button", { name: "Inject" }).click();
    await sees(panel, "Did you mean `get_order`?");
    assert.doesNotMatch(await panel.innerText(), /remedy/);
    await panel.getByRole("button", { name: "Protocol" }).click();
    await sees(panel, "Not protocol: this fault is syntactic");
    await sees(panel, "The remedy:");
  },

  async definitions_are_validated_as_they_are_typed(page) {
    await page.keyboard.press("2");
    await sees(page.locator("#findings"), "bounds-in-prose");
    const parameters = { properties: { n: { type: "integer", maximum: 3, default: 9 } } };
    await page.getByLabel("Definitions").fill(JSON.stringify({ name: "a.b", parameters }));
    await sees(page.locator("#findings"), "invalid-default");
    await page.locator("#sent-openai summary").click();
    await sees(page.locator("#sent-openai"), '"a_b_');
    await page.getByLabel("Try arguments").fill('{"n": 4}');
    await sees(page.locator("#trial"), /Invalid arguments for `a.b`[^]*`n`: .*3/);
  },

  async a_tool_is_called_and_a_paused_run_goes_on(page) {
    await page.getByRole("link", { name: "Tools" }).click();
    await page.locator("[name=a]").fill("hello");
    await page.getByRole("button", { name: "Call" }).click();
    await sees(page.locator("#called"), "hello");
    assert(!existsSync("log"));
    await page.getByRole("button", { name: "Approve" }).click();
    await sees(page.locator("#step"), "All done.");
    assert.equal(readFileSync("log", "utf8"), "wiped\n");

    await page.getByRole("link", { name: "Tools" }).click();
    await page.getByRole("link", { name: "wipe" }).click();
    await sees(page.locator("form h2"), "wipe");
    await page.getByRole("button", { name: "Call" }).click();
    await page.getByLabel("Reason").fill("Not today");
    await page.keyboard.press("Enter");
    await sees(page.locator("#step"), "Their reason: Not today");
    assert.equal(readFileSync("log", "utf8"), "wiped\n");
  },

  async markup_stays_text(page) {
    await page.getByRole("link", { name: "<img src=x" }).click();
    await page.getByRole("link", { name: "Results" }).click();
    await sees(page.locator("#step .result"), "<script>document.title=1</script>");
    assert.equal(await page.locator("main img, main script").count(), 0);
    assert.match(await page.title(), /^<img src=x/);
  },

  async nothing_shows_without_the_token(page, complaints) {
    const response = await page.goto(new URL("/runs/lesson", url).href);
    assert.equal(response.status(), 401);
    assert.doesNotMatch(await page.content(), /kettle/);
    complaints.length = 0;
  },

  async an_eval_is_shown_before_and_after(page) {
    await page.getByRole("link", { name: "Evals" }).click();
    await sees(page, "clear.toml is better in 1 and worse in 0");
    assert.equal(await page.locator(".chart rect[width='100.0%']").count(), 2);
    assert.match(await page.locator(".confusion").innerText(), /look\s+wipe\s+1/);
    assert.match(await page.locator(".cases").innerText(), /Remove all[^]*wrong tool[^]*right/);
  },
};

(async () => {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  try {
    const [page, complaints] = [await browser.newPage(), []];
    page.on("pageerror", (error) => complaints.push(error.message));
    page.on("console", (message) => /Security Policy/.test(message.text()) && complaints.push(message.text()));
    page.on("request", (request) => request.url().startsWith(new URL(url).origin) || complaints.push(request.url()));
    await page.goto(url);
    await scenarios[scenario](page, complaints);
    assert.deepEqual(complaints, []);
  } finally {
    await browser.close();
  }
})();
