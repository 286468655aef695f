"""Pure: from goldens, runs and what else is known to a report that nothing changes afterwards."""
