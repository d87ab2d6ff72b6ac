---
# `corvid-gate install` does the work, and says whether it changed anything. Only the staging folder is touched here.
- name: Install the gate from a staging folder
  check_mode: false
  block:
    - name: Make the staging folder
      ansible.builtin.tempfile:
        state: directory
        # Not /tmp, which is often mounted noexec.
        path: /var/lib
        prefix: corvid-enrol.
      register: corvid_gate_staging
      changed_when: false

    - name: Copy the gate and the role
      ansible.builtin.copy:
        src: "{{ corvid_gate_export }}/{{ item }}"
        dest: "{{ corvid_gate_staging.path }}/"
        mode: "0700"
      loop:
        - corvid-gate
        - roles/{{ corvid_gate_role }}.toml
      changed_when: false

    - name: Run corvid-gate install
      ansible.builtin.command:
        argv: >-
          {{ [corvid_gate_staging.path ~ '/corvid-gate', 'install',
              '--role', corvid_gate_staging.path ~ '/' ~ corvid_gate_role ~ '.toml',
              '--user', corvid_gate_user, '--signer', corvid_gate_signer,
              '--server', corvid_gate_server]
             + (['--key', corvid_gate_key] if corvid_gate_key else ['--password'])
             + (['--dry-run'] if ansible_check_mode else []) }}
      register: corvid_gate_install
      changed_when: "'nothing to change' not in corvid_gate_install.stdout_lines"
  always:
    - name: Remove the staging folder
      ansible.builtin.file:
        path: "{{ corvid_gate_staging.path }}"
        state: absent
      when: corvid_gate_staging.path is defined
      changed_when: false
