# Unpacks what save.sh packed.

# The archive is the agent's own, so its links may point where the agent made them point.
python3 -IS -c '
import sys, tarfile
with tarfile.open(sys.argv[1]) as archive:
    archive.extraction_filter = lambda member, path: member
    archive.extractall(sys.argv[2])' "$ARCHIVE" "$HOME"
rm "$ARCHIVE"

if [ -d "$HOME/folder" ]; then
    rmdir "$PWD"
    mv "$HOME/folder" "$PWD"
fi
