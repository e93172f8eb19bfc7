! Uses a sequential file, a scratch file and a direct-access file in the working directory.
program records
  implicit none
  integer :: i, value, bytes

  open(10, file='seq', form='unformatted', status='replace')
  do i = 1, 5
    write(10) i
  end do
  rewind(10)
  read(10) value
  read(10) value
  endfile(10)
  close(10)

  open(10, file='seq', form='unformatted', status='old', position='append')
  write(10) value * 50
  close(10)
  inquire(file='seq', size=bytes)

  open(11, status='scratch')
  write(11, *) bytes
  rewind(11)
  read(11, *) value
  close(11)

  open(12, file='dir', access='direct', recl=4, status='new')
  write(12, rec=3) value
  write(12, rec=1) 9
  close(12)
end program
