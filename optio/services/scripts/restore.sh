# Unpacks what save.sh packed.

python3 -IS -W ignore -m tarfile --extract "$ARCHIVE" "$HOME"
rm "$ARCHIVE"
