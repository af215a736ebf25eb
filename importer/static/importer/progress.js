// Keeps a run's progress current, and loads the next page when its state changes.
"use strict";
{
  const box = document.getElementById("importer-progress");
  const offline = box.querySelector("[data-offline]");

  function show(status) {
    for (const element of box.querySelectorAll("[data-show]")) {
      const text = String(status[element.dataset.show]);
      if (element.textContent !== text) element.textContent = text;
    }
    const bar = box.querySelector("progress[max]");
    if (bar) bar.value = status.percent;
  }

  async function poll(delay) {
    try {
      const response = await fetch(box.dataset.url);
      // Logged out, or the run is gone: the page itself says so best.
      if (response.redirected || [403, 404].includes(response.status)) return location.reload();
      const status = await response.json();
      if (status.view !== box.dataset.view) return location.reload();
      show(status);
      offline.hidden = true;
    } catch {
      offline.hidden = false;
    }
    setTimeout(poll, delay, Math.min(delay * 1.3, 1500));
  }

  poll(250);
}
