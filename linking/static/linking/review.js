// Conveniences only: every page works without them.
"use strict";
{
  const POLL = 2000; // milliseconds

  for (const toggle of document.querySelectorAll("[data-select-page]")) {
    toggle.hidden = false;
    toggle.addEventListener("change", () => {
      for (const box of toggle.form.querySelectorAll("[name=question]")) box.checked = toggle.checked;
    });
  }

  for (const button of document.querySelectorAll("[data-select-row]")) {
    button.hidden = false;
    button.addEventListener("click", () => {
      for (const radio of button.closest("tr").querySelectorAll("[type=radio]")) radio.checked = true;
    });
  }

  // Any edit can outdate this result, so loading the page again must not show it.
  if (document.querySelector("[data-once]")) history.replaceState(null, "", location.pathname);
  
  // Show background work's result, unless that would throw away what the person has begun.
  const watch = async (notice) => {
    const html = await fetch(location.href).then((reply) => reply.text(), () => null);
    const now = html === null ? notice : new DOMParser().parseFromString(html, "text/html").querySelector("[data-busy]");
    if (now) {
      if (now.textContent !== notice.textContent) notice.textContent = now.textContent;
      notice.className = now.className;
      setTimeout(watch, POLL, notice);
    } else if (document.querySelector("#content-main input:checked")) {
      notice.textContent = notice.dataset.busy;
    } else {
      location.reload();
    }
  };
  const busy = document.querySelector("[data-busy]");
  if (busy) setTimeout(watch, POLL / 2, busy);
}
