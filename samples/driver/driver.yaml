# The fault waits for the driver to launch squarer.2, and then kills it.
cluster: {budget: {memory: 512M, cores: 3}}
tasks:
  - {name: driver, driver: true, command: [python3, driver.py], memory: 64M, timeout: 2m}
faults:
  - kill: squarer.2
