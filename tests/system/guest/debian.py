"""Makes the guest a Debian machine that has fwd's package and the stock daemons."""

# Under emulation they take most of a boot's time.
NEEDLESS_UNITS = ("systemd-networkd-wait-online systemd-udev-trigger systemd-logind systemd-binfmt "
                  "systemd-journal-flush modprobe@.service getty.target timers.target")

# What installing the daemons' packages would do, but for starting them.
INSTALL_DAEMONS = """
    for name in bird2 frr keepalived openssh-server snmpd; do
        tar --create --directory /usr/local/lib/fwd-test/$name --exclude ./usr/share \
            --exclude ./etc/init.d . | tar --extract --keep-directory-symlink --directory /
    done
    for user in bird frr frrvty sshd Debian-snmp; do id $user || useradd -r -U $user; done
    usermod --append --groups frrvty frr
    install --directory --owner frr /var/log/frr
"""


def install(guest, deb):
    """No unit is enabled afterwards."""
    guest.run(f"""dpkg --path-include='/usr/share/doc/fwd*' --no-triggers --install {deb}
                  {INSTALL_DAEMONS}
                  rm -r /etc/systemd/system/*.wants
                  systemctl mask {NEEDLESS_UNITS}""")
