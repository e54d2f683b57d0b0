const controls = document.querySelectorAll("#budget, #slider");

function showBudget({ target }) {
  const budget = target.valueAsNumber;
  if (Number.isNaN(budget)) return;
  for (const control of controls) if (control !== target) control.value = budget;
  document.documentElement.style.setProperty("--budget", budget);
  for (const row of document.querySelectorAll("[data-from]")) {
    row.hidden = budget < Number(row.dataset.from) || budget >= Number(row.dataset.until);
  }
}

for (const control of controls) control.addEventListener("input", showBudget);
