---
# corvid-admin enrol all --export /tmp/enrol
# ansible-playbook -i /tmp/enrol/inventory.json -u ADMIN enrol.yml
- name: Enrol servers in corvid-ssh
  hosts: corvid
  gather_facts: false
  become: true
  roles:
    - corvid_gate
